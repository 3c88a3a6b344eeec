# A robot's three cameras, for a policy such as pi0. Use it over the policy's preset, as in preset:=lerobot_pi0.
/**:
  ros__parameters:
    image_topics: [/base/image_raw, /left_wrist/image_raw, /right_wrist/image_raw]
    # pi0 takes a black picture for a camera that is missing, and a mask that says so.
    on_missing: pad
