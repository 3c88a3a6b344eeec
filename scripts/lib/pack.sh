# Sourced by gpu-checks and bench: gathers what they need into one folder, which runs here or on a machine
# that has neither ROS nor Rust. It needs the wheels, and there the same Python version as here, with NumPy,
# OpenCV, Pillow, scikit-image, PyYAML, pytest, PyTorch and PyAV.

pack=$workspace/pack

# The executable that `cargo ARGUMENTS...` builds.
built_by() {
  cargo "$@" --locked --message-format json-render-diagnostics | grep -o '"executable":"[^"]*' | cut -d'"' -f4
}

pack_executable() {
  mkdir -p "$pack/bin"
  strip -o "$pack/bin/${2:-$(basename "$1")}" "$1"
}

pack_product() {
  local install=$workspace/install file
  rm -rf "${pack:?}"
  mkdir -p "$pack"/{lib,python,share,docs}
  for file in "$install"/lib/image_to_tensor/*; do pack_executable "$file"; done
  cp -r "$repository"/{test,config,pyproject.toml} "$pack"
  tar -C "$repository" -c --exclude target benches | tar -C "$pack" -x
  tar -C "$install/share" -c --exclude rust ament_index image_to_tensor image_to_tensor_msgs/msg | tar -C "$pack/share" -x
  cp -L "$install"/lib/*.so "$pack/lib"
  rm "$pack/bin/libimage_to_tensor.so"
  strip "$pack/lib/libimage_to_tensor.so"
  find "$install" -type d -path '*-packages/image_to_tensor_*' -prune -exec cp -r {} "$pack/python" \;
  "$repository/scripts/lib/build_video_messages.sh"
  if [[ -d $workspace/video_msgs/lib ]]; then
    tar -C "$workspace" -ch --exclude include video_msgs | tar -C "$pack" -x
    find "$workspace/video_msgs" -type d -path '*-packages/*_msgs' -prune -exec cp -r {} "$pack/python" \;
  fi
  "$repository/scripts/build-python"
  cp -r "$site_packages/image_to_tensor" "$pack/python"
  strip "$pack"/python/image_to_tensor/*.so
  # Tests run the manual's examples.
  cp "$repository/README.md" "$pack"
  cp "$repository"/docs/*.md "$pack/docs"
  if [[ $IMAGE_TO_TENSOR_ROS == wheels ]]; then
    cp -a "$venv"/lib/*.so* "$pack/lib"
    for file in "$site_packages"/ros_*.libs/*; do cp "$file" "$pack/lib"; done
    (cd "$site_packages" && cp -r rclpy rpyutils ament_index_python rosidl_{parser,pycommon,generator_py} \
      *_msgs *_interfaces rosbags* ruamel lz4 apsw backports "$pack/python")
  fi
  cat >"$pack/env.sh" <<END
cd "\$(dirname "\${BASH_SOURCE[0]}")"
export PATH=\$PWD/bin:\$PATH ROS_DISTRO=$ROS_DISTRO HOME=\${HOME:-/tmp}
export LD_LIBRARY_PATH=\$PWD/lib:\$PWD/video_msgs/lib:/usr/local/cuda/lib64\${LD_LIBRARY_PATH:+:\$LD_LIBRARY_PATH}
export PYTHONPATH=\$PWD/python:\$PWD/test\${PYTHONPATH:+:\$PYTHONPATH}
export AMENT_PREFIX_PATH=\$PWD:\$PWD/video_msgs\${AMENT_PREFIX_PATH:+:\$AMENT_PREFIX_PATH}
if pyav=\$(python3 -c 'import av; print(av.__path__[0])' 2>/dev/null); then
  export IMAGE_TO_TENSOR_LIBAVCODEC=\${IMAGE_TO_TENSOR_LIBAVCODEC-\$(echo "\$pyav".libs/libavcodec-*)}
fi
$(declare -f keep_ros_on_this_machine)
keep_ros_on_this_machine
END
}

archive_pack() {
  tar -C "$workspace" -c --exclude __pycache__ pack | xz -2 -T0 >"$1"
  echo "On the other machine: tar xf $(basename "$1") && pack/$2" >&2
}
