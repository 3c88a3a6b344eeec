#!/usr/bin/env bash
# Installs the pinned Python tools and NVRTC into the workspace, and ROS 2 itself unless one is sourced.
set -euo pipefail
. "$(dirname "$0")/workspace.sh"
requirements=$repository/scripts/requirements
# Under scripts/env the workspace's own Python comes first, and it is about to be replaced.
PATH=${PATH//"$venv/bin:"/}
python=${PYTHON:-python3}

wanted=$(cat "$0" "$requirements"/*.txt | cksum)
[[ $(cat "$workspace/installed" 2>/dev/null) == "$wanted" ]] && exit

for tool in cargo c++ make "$python"; do
  command -v "$tool" >/dev/null || { echo "$tool is not on the PATH: install it, then try again." >&2; exit 1; }
done
[[ $IMAGE_TO_TENSOR_ROS == wheels ]] || "$repository/scripts/check-prerequisites" --ros-only
"$python" -c 'import ensurepip' 2>/dev/null || { echo "$python has no venv: sudo apt install python3-venv" >&2; exit 1; }
echo "Installing the tools into $workspace (once; a minute or two)" >&2
rm -rf "$workspace"/{venv,generator,installed}
mkdir -p "$workspace"

# Apart, because it would claim colcon's ament_cargo build type; only its generator is wanted.
"$python" -m venv "$workspace/generator"
"$workspace/generator/bin/pip" install -q --no-deps colcon-cargo-ros2==0.5.3

tools=(--quiet --no-compile -r "$requirements/tools.txt")

if [[ $IMAGE_TO_TENSOR_ROS == sourced ]]; then
  "$python" -m venv --system-site-packages "$venv"
  # ROS's own modules were compiled for its NumPy, and the tests should meet the one that users have.
  "$venv/bin/pip" install "${tools[@]}" "numpy==$("$python" -c 'import numpy; print(numpy.__version__)')"
  echo "$wanted" >"$workspace/installed"
  exit
fi

[[ -f $requirements/$ROS_DISTRO.txt ]] || { echo "ROS_WHEELS is $ROS_DISTRO: use jazzy or kilted." >&2; exit 1; }
"$python" -m venv "$venv"
"$venv/bin/pip" install "${tools[@]}" -c "$requirements/pins.txt" -r "$requirements/$ROS_DISTRO.txt"
enter_tools

# The wheels' CMake targets name the Python headers of the machine that built them.
python_headers=$(python -c 'import sysconfig; print(sysconfig.get_path("include"))')
numpy_headers=$(python -c 'import numpy; print(numpy.get_include())')
find "$venv/share" -name '*Export.cmake' -exec sed -i -E \
  "s#/opt/python/[^;\"]*/numpy/_core/include#$numpy_headers#; s#/opt/python/[^;\"]*/include/python3\.[0-9]+#$python_headers#" {} +

# Their C libraries link the Python message converters, which load only inside an interpreter.
for library in "$venv"/lib/*.so*; do
  [[ -L $library || $library == *generator_py.so ]] && continue
  for converter in $(patchelf --print-needed "$library" | grep generator_py); do
    patchelf --remove-needed "$converter" "$library"
  done
done

add_missing_rust_bindings action_msgs builtin_interfaces diagnostic_msgs geometry_msgs rcl_interfaces \
  rosgraph_msgs sensor_msgs service_msgs std_msgs type_description_interfaces unique_identifier_msgs
echo "$wanted" >"$workspace/installed"
