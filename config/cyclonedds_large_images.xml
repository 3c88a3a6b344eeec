<?xml version="1.0" encoding="UTF-8"?>
<!-- For every process that receives frames or tensors under Cyclone DDS. It changes nothing about discovery.
     It takes as much of the buffer as the kernel allows; docs/large-images.md says how to allow more. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize max="32MiB"/>
    </Internal>
  </Domain>
</CycloneDDS>
