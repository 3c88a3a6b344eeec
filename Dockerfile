# docker build --build-arg ROS_DISTRO=jazzy -t image_to_tensor .
# docker run --gpus all --network host --ipc host --user "$(id -u)" -e HOME=/tmp image_to_tensor \
#   ros2 launch image_to_tensor image_to_tensor.launch.py image:=/camera/image_raw preset:=yolox
# On Jetson, write `--runtime nvidia --group-add video --group-add "$(getent group render | cut -d: -f3)"` in place
# of `--gpus all`. JetPack 6 needs the second group, whose number differs between machines.
ARG ROS_DISTRO=jazzy

FROM ros:${ROS_DISTRO}-ros-base AS build
SHELL ["/bin/bash", "-c"]
# The upgrade brings message packages that are recent enough to have their Rust bindings.
RUN apt-get update && apt-get upgrade -y \
    && apt-get install -y --no-install-recommends curl python3-pip ros-${ROS_DISTRO}-rosidl-generator-rs
RUN curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --profile minimal
ENV PATH=/root/.cargo/bin:$PATH PIP_BREAK_SYSTEM_PACKAGES=1
# The host's driver must support this CUDA or a newer one. JetPack 5 and 6.0 need their own toolkit's NVRTC.
RUN pip install colcon-cargo colcon-ros-cargo && pip install --target /opt/nvrtc 'nvidia-cuda-nvrtc-cu12==12.4.*'
ENV LD_LIBRARY_PATH=/opt/nvrtc/nvidia/cuda_nvrtc/lib

WORKDIR /workspace
COPY . src/image_to_tensor
RUN rosdep update && rosdep install -y --ignore-src --from-paths src/image_to_tensor{,/msgs,/client,/bindings/cpp}
RUN . /opt/ros/${ROS_DISTRO}/setup.bash && src/image_to_tensor/scripts/check-prerequisites \
    && colcon build --merge-install --install-base /opt/image_to_tensor

FROM ros:${ROS_DISTRO}-ros-base
ARG ROS_DISTRO
# The three packages are for video cameras.
RUN apt-get update && apt-get upgrade -y \
    && apt-get install -y --no-install-recommends \
       ffmpeg ros-${ROS_DISTRO}-ffmpeg-image-transport-msgs ros-${ROS_DISTRO}-foxglove-msgs \
    && rm -rf /var/lib/apt/lists/*
COPY --from=build /opt/image_to_tensor /opt/image_to_tensor
# Without the first of these, `--runtime nvidia` gives the container no GPU. Without `video`, it has no NVDEC.
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility,video
ENTRYPOINT ["/bin/bash", "-c", ". /opt/image_to_tensor/setup.bash && exec \"$@\"", "--"]
CMD ["ros2", "launch", "image_to_tensor", "image_to_tensor.launch.py"]
