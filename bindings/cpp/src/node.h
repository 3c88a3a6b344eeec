// Written by cbindgen from src/ros/component.rs. The library's tests keep it up to date.

#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

#include <image_to_tensor/engine.h>

// A running node.
typedef struct IttComponent IttComponent;

// Null, or why a call failed. The text lasts until that thread's next call.
typedef const char *IttProblem;

// Somebody's publisher.
typedef struct IttPeer {
  const char *node_name;
  const char *node_namespace;
  const char *topic;
  const char *message_type;
  bool is_best_effort;
  bool is_latched;
} IttPeer;

typedef struct IttOnPeer {
  void *state;
  void (*call)(void *state, const struct IttPeer *peer);
} IttOnPeer;

// The policies, with rmw's numbers. Times are in nanoseconds, and 0 is the default.
typedef struct IttQos {
  bool is_keep_all;
  uint32_t depth;
  uint8_t reliability;
  uint8_t durability;
  uint8_t liveliness;
  int64_t deadline;
  int64_t lifespan;
  int64_t liveliness_lease;
} IttQos;

// A publisher, subscription or service that is to be made. A camera's needs no type support.
typedef struct IttEndpointSpec {
  const char *name;
  const void *type_support;
  struct IttQos qos;
} IttEndpointSpec;

// Called when there is something to `take` from an endpoint.
typedef struct IttOnReady {
  const void *state;
  void (*call)(const void *state, void *endpoint);
} IttOnReady;

// Makes an endpoint that has something to `take` now and then.
typedef IttProblem (*IttListen)(void *state, struct IttEndpointSpec spec, struct IttOnReady on_ready, void **endpoint);

// Which publisher a message is from, and its number there or 0.
typedef struct IttOrigin {
  uint8_t publisher[16];
  uint64_t sequence_number;
  // Whether it was handed over without the middleware, which is a way that loses none.
  bool is_within_process;
} IttOrigin;

// A camera's message, which stays where it is until the node calls `release` with `owner`, once, from any thread.
typedef struct IttLentFrame {
  int32_t sec;
  uint32_t nanosec;
  const char *frame_id;
  IttPixels pixels;
  struct IttOrigin origin;
  void *owner;
  void (*release)(void *owner);
} IttLentFrame;

typedef struct IttOnFrame {
  const void *state;
  void (*call)(const void *state, const struct IttLentFrame *frame);
} IttOnFrame;

// The host's functions. Any thread may call them, and none of them throws.
typedef struct IttHostFunctions {
  void *state;
  const char *name;
  const char *namespace_name;
  // The last call, once the node has let go of everything. That may be after `itt_node_stop` has returned.
  void (*release)(void *state);
  // The severity is rcutils's.
  void (*log)(void *state, int32_t severity, const char *text);
  // Fills the `new_parameters` of an `rcl_interfaces/ParameterEvent` with the node's overrides.
  IttProblem (*read_parameters)(void *state, const void *type_support, void *event);
  // The result lasts as a problem does.
  IttProblem (*resolve)(void *state, const char *topic, const char **resolved);
  // Of this topic, or of all if it is null.
  IttProblem (*list_publishers)(void *state, const char *topic, struct IttOnPeer on_peer);
  IttProblem (*advertise)(void *state, struct IttEndpointSpec spec, void **endpoint);
  IttListen subscribe;
  IttProblem (*subscribe_to_camera)(void *state,
                                    struct IttEndpointSpec spec,
                                    bool is_compressed,
                                    struct IttOnFrame on_frame,
                                    void **endpoint);
  IttListen serve;
  // Takes a subscription's message or a service's request, and says whether there was one.
  bool (*take)(void *endpoint, void *message, struct IttOrigin *origin);
  // Publishes a message, or answers the request that was taken last.
  IttProblem (*send)(void *endpoint, const void *message);
  size_t (*count_subscribers)(void *endpoint);
  // On return, the endpoint's callback is not running and never will again.
  void (*destroy)(void *state, void *endpoint);
} IttHostFunctions;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// Starts a node. Whether or not that works, `host.release` is called once in the end.
//
// # Safety
// The host's functions must do what their documentation says, until `release` has been called.
IttFailure *itt_node_start(struct IttHostFunctions host, struct IttComponent **node);

// Stops a node, and frees it.
void itt_node_stop(struct IttComponent *node);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
