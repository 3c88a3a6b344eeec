<?xml version="1.0" encoding="UTF-8"?>
<!-- Use this instead of fastdds_large_images.xml with ROS_LOCALHOST_ONLY=1, or from Jazzy on with
     ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST. ROS then adds its own UDP transport, and a second one here could open the
     other network interfaces. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>shm</transport_id>
      <type>SHM</type>
      <!-- 16 MiB. Make it at least twice the largest frame. -->
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>shm</transport_id>
      </userTransports>
      <useBuiltinTransports>false</useBuiltinTransports>
    </rtps>
  </participant>
</profiles>
