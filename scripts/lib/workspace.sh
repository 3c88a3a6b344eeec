# Sourced by the scripts: where the workspace is, and how to enter it.
#
#   ROS_WHEELS                 jazzy (the default) or kilted, where no ROS 2 is sourced
#   PYTHON                     the interpreter to set up with (python3)
#   IMAGE_TO_TENSOR_WORKSPACE  the folder for everything installed and built

repository=$(realpath "$(dirname "${BASH_SOURCE[0]}")/../..")

if [[ -n ${IMAGE_TO_TENSOR_ROS:-} ]]; then
  : # One script called another.
elif [[ -n ${ROS_DISTRO:-} && -n ${AMENT_PREFIX_PATH:-} ]]; then
  IMAGE_TO_TENSOR_ROS=sourced
else
  IMAGE_TO_TENSOR_ROS=wheels ROS_DISTRO=${ROS_WHEELS:-jazzy}
fi
workspace=$(realpath -m "${IMAGE_TO_TENSOR_WORKSPACE:-$repository/.workspace/$ROS_DISTRO-$IMAGE_TO_TENSOR_ROS}")
venv=$workspace/venv
# This is where colcon has cargo build.
cargo_target=$workspace/build/image_to_tensor
export IMAGE_TO_TENSOR_ROS ROS_DISTRO IMAGE_TO_TENSOR_WORKSPACE=$workspace

# prepend VARIABLE FOLDER...: once only, because cargo rebuilds when these paths change.
prepend() {
  local name=$1 folder
  for folder in "${@:2}"; do
    [[ :${!name:-}: == *":$folder:"* ]] || export "$name=$folder${!name:+:${!name}}"
  done
}

# ROS 2, the Python tools, NVRTC, and the FFmpeg that comes with PyAV.
enter_tools() {
  site_packages=$(echo "$venv"/lib/python3*/site-packages)
  prepend PATH "$venv/bin"
  prepend LD_LIBRARY_PATH "$site_packages/nvidia/cuda_nvrtc/lib"
  local libavcodec=("$site_packages"/av.libs/libavcodec-*)
  [[ ! -f ${libavcodec[0]} ]] || export IMAGE_TO_TENSOR_LIBAVCODEC=${IMAGE_TO_TENSOR_LIBAVCODEC-${libavcodec[0]}}
  if [[ $IMAGE_TO_TENSOR_ROS == wheels ]]; then
    prepend AMENT_PREFIX_PATH "$venv"
    prepend CMAKE_PREFIX_PATH "$venv"
    prepend LD_LIBRARY_PATH "$site_packages"/ros_*.libs "$venv/lib"
    export ROS_AUTOMATIC_DISCOVERY_RANGE=${ROS_AUTOMATIC_DISCOVERY_RANGE:-LOCALHOST}
  fi
}

# The same, and this repository's packages. The tests' own message packages have a prefix apart.
enter_workspace() {
  local install
  enter_tools
  for install in "$workspace"/{video_msgs,install}; do
    prepend AMENT_PREFIX_PATH "$install"
    prepend CMAKE_PREFIX_PATH "$install"
    prepend LD_LIBRARY_PATH "$install/lib"
    prepend PYTHONPATH "$install"/{,local/}lib/"$(basename "$(dirname "$site_packages")")"/{site,dist}-packages
  done
  prepend PATH "$workspace/install/lib/image_to_tensor"
  export CARGO_TARGET_DIR=$cargo_target
}

# colcon_build FOLDER... [ARGUMENT...]: builds these packages, from the workspace's folder.
colcon_build() {
  local cmake_arguments=(-DBUILD_TESTING=OFF "-DPython3_EXECUTABLE=$venv/bin/python")
  # Humble looks for Python under an older name too, and would take any version that pyenv has.
  [[ $ROS_DISTRO != humble ]] || cmake_arguments+=("-DPYTHON_EXECUTABLE=$venv/bin/python")
  # A colcon that is installed system-wide would not see the Rust extensions in the workspace.
  python -m colcon --log-level error build --merge-install --paths "$@" --cargo-args " --locked" \
    --cmake-args "${cmake_arguments[@]}" >build.log ||
    { echo "The build failed; its output is in $workspace/build.log" >&2; exit 1; }
}

keep_ros_on_this_machine() {
  if [[ $ROS_DISTRO == humble ]]; then export ROS_LOCALHOST_ONLY=1; fi
  export ROS_AUTOMATIC_DISCOVERY_RANGE=LOCALHOST
  unset ROS_STATIC_PEERS ROS_DISCOVERY_SERVER
}

# start_in_idle_time COMMAND...: starts it in the background, where it gets a core only while no other work wants one.
start_in_idle_time() {
  (
    # A background job would otherwise ignore Ctrl-C.
    trap - INT
    chrt --idle --pid 0 $BASHPID || renice 19 $BASHPID
    "$@"
  ) &
}

# Gives interface packages the Rust crate that an official ROS 2 generates by itself.
add_missing_rust_bindings() {
  local package share
  for package; do
    share=$(python -c "import ament_index_python as index; print(index.get_package_share_directory('$package'))")
    if [[ ! -d $share/rust ]] || has_outdated_rust_bindings "$share"; then
      python "$repository/scripts/lib/rust_bindings.py" "$workspace/generator/bin/colcon-cargo-ros2" "$package"
    fi
  done
}

# Whether rust_bindings.py made the crate in this share folder, and a definition has changed since.
has_outdated_rust_bindings() {
  [[ -d $1/rust/generated && -n $(find -L "$1" \( -name '*.msg' -o -name '*.srv' \) -newer "$1/rust/Cargo.toml") ]]
}
