<?xml version="1.0" encoding="UTF-8"?>
<!-- For every process that receives frames or tensors under Cyclone DDS. It changes nothing about discovery.
     The kernel must allow the buffer; docs/large-images.md says how. -->
<CycloneDDS xmlns="https://cdds.io/config">
  <Domain Id="any">
    <Internal>
      <SocketReceiveBufferSize min="16MB"/>
    </Internal>
  </Domain>
</CycloneDDS>
