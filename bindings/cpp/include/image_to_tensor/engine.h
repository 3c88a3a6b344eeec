// Written by cbindgen from src/ffi/mod.rs. The library's tests keep it up to date.

#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>

typedef enum IttSettingKind {
  // A preset's name.
  IttSettingKind_Preset,
  // A parameter file's path.
  IttSettingKind_File,
  // `name:=value`.
  IttSettingKind_Override,
} IttSettingKind;

typedef enum IttMemory {
  IttMemory_Ordinary,
  // Page-locked host memory.
  IttMemory_Pinned,
  IttMemory_Device,
  // `data` is a decoded `VideoPicture`, and `bytes` is 0. The other fields are not read.
  IttMemory_VideoPicture,
} IttMemory;

typedef enum IttPacketKind {
  // `foxglove_msgs/CompressedVideo`, or no message at all.
  IttPacketKind_CompressedVideo,
  IttPacketKind_CompressedImage,
  IttPacketKind_FfmpegPacket,
} IttPacketKind;

// A checked calibration. It never changes, so threads may share it.
typedef struct IttCalibration IttCalibration;

// An engine with its recipe. One thread may use it at a time.
typedef struct IttConverter IttConverter;

// Why a call failed. Every function that can fail returns one, or null.
typedef struct IttFailure IttFailure;

// The decoder of one camera's video. One thread may use it at a time.
typedef struct IttVideoDecoder IttVideoDecoder;

// What has become of a packet. It never changes, and may outlive its decoder.
typedef struct IttVideoPicture IttVideoPicture;

// The fields of a `CameraInfo` message.
typedef struct IttCameraInfo {
  uint32_t width;
  uint32_t height;
  const char *distortion_model;
  const double *d;
  size_t d_count;
  double k[9];
  double r[9];
  double p[12];
  // Along x and y.
  uint32_t binning[2];
  // x, y, width, height.
  uint32_t roi[4];
} IttCameraInfo;

typedef struct IttSetting {
  enum IttSettingKind kind;
  const char *text;
} IttSetting;

// The fields of an `Image`, or the `format` and `data` of a `CompressedImage`.
typedef struct IttPixels {
  bool is_compressed;
  uint32_t width;
  uint32_t height;
  uint32_t step;
  bool is_big_endian;
  // The encoding or the format.
  const char *label;
  const uint8_t *data;
  size_t bytes;
  enum IttMemory memory;
} IttPixels;

// A frame, with what is to be taken from it.
typedef struct IttInput {
  // Null for a camera that is missing, whose entry is all padding.
  const struct IttPixels *pixels;
  // The number of the camera whose settings apply, or -1 to go by the frame's place.
  int32_t camera;
  // For `rectify` without `camera_info_url`. Otherwise it may be null.
  const struct IttCalibration *calibration;
  // Whether to make an entry of each box.
  bool has_boxes;
  // x1, y1, x2 and y2 of each.
  const double *boxes;
  size_t box_count;
  // By this, a stack tells whether depth is aligned to colour. It may be null.
  const char *frame_id;
} IttInput;

// Where the tensor goes. It must have exactly the tensor's size, or for boxes room for more entries.
typedef struct IttTarget {
  void *data;
  size_t bytes;
  bool is_on_device;
  bool has_stream;
  // A `cudaStream_t`.
  void *stream;
} IttTarget;

typedef struct IttDescription {
  // Batch first.
  int64_t shape[4];
  // Whether the channels come last.
  bool is_nhwc;
  // As in DLPack: 0 signed, 1 unsigned, 2 float.
  uint8_t dtype_code;
  uint8_t dtype_bits;
  size_t bytes;
  // How many tensors `batch_size` makes of these frames.
  size_t parts;
} IttDescription;

// Where a frame lies in a tensor. "Source" is the frame as the camera sent it.
typedef struct IttLetterbox {
  // Zero for a batch entry that has no frame.
  uint32_t source_width;
  // Zero for a batch entry that has no frame.
  uint32_t source_height;
  // The width of the part of the tensor that shows the image.
  uint32_t content_width;
  // The height of the part of the tensor that shows the image.
  uint32_t content_height;
  // Columns of padding before the content.
  uint32_t pad_left;
  // Rows of padding before the content.
  uint32_t pad_top;
  // Resized size over size before, along the tensor's x axis.
  double scale_x;
  // Resized size over size before, along the tensor's y axis.
  double scale_y;
  // Row-major 2x3 matrix from tensor (x, y, 1) to source (x, y), with crop, rotation and flip
  // included. Pixel (0, 0) spans 0..1, as box corners do.
  double to_source[6];
} IttLetterbox;

// One entry of a tensor.
typedef struct IttPlaced {
  struct IttLetterbox letterbox;
  // The place of its frame among the inputs, or -1 for padding.
  int32_t frame;
} IttPlaced;

// One picture of an H.264 or H.265 stream, in Annex B form.
typedef struct IttPacket {
  enum IttPacketKind kind;
  // The message's format or encoding.
  const char *label;
  // Only an `FFMPEGPacket` has one.
  uint64_t pts;
  // In nanoseconds, or 0.
  int64_t stamp;
  const char *frame_id;
  const uint8_t *data;
  size_t bytes;
} IttPacket;

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

// The cause and the fix. The text lives as long as the failure does.
const char *itt_failure_message(const struct IttFailure *failure);

// Frees a failure.
void itt_failure_free(struct IttFailure *failure);

// Checks a message's fields.
//
// # Safety
// The model must be a C string, and `d` must have `d_count` numbers.
struct IttFailure *itt_calibration_new(const struct IttCameraInfo *info, struct IttCalibration **calibration);

// Reads a camera_calibration YAML file, from a path or a `file://` URL.
//
// # Safety
// `url` must be a C string.
struct IttFailure *itt_calibration_read(const char *url, struct IttCalibration **calibration);

// Frees a calibration.
void itt_calibration_free(struct IttCalibration *calibration);

// Maps a point from the rectified image's pixels to the raw frame's.
void itt_point_to_raw(const struct IttCalibration *calibration, double (*point)[2]);

// Makes x1, y1, x2, y2 in the rectified image the smallest box around it in the raw frame.
void itt_box_to_raw(const struct IttCalibration *calibration, double (*corners)[4]);

// Makes a converter from presets, parameter files and overrides, later ones winning. `node` is the node's full name, or null where
// the files are for one node only.
//
// # Safety
// There must be `count` settings, and every text must be a C string.
struct IttFailure *itt_converter_new(const struct IttSetting *settings,
                                     size_t count,
                                     const char *node,
                                     struct IttConverter **converter);

// Frees a converter, once its work on the GPU is done.
void itt_converter_free(struct IttConverter *converter);

// Whether the converter runs on a GPU.
bool itt_converter_is_on_gpu(const struct IttConverter *converter);

// Turns `count` frames into a tensor, which it describes. With no target it only describes it.
//
// `part` says which of the tensors that `batch_size` makes. Null stands for the only one. `entries` is set to those of
// the tensor, which stay until the next call.
//
// # Safety
// There must be `count` inputs, and all memory must be as it is described. Frames on the device must stay until the
// tensor is complete, and their allocation's length must be a multiple of four.
struct IttFailure *itt_convert(struct IttConverter *converter,
                               const struct IttInput *inputs,
                               size_t count,
                               const size_t *part,
                               const struct IttTarget *target,
                               struct IttDescription *description,
                               const struct IttPlaced **entries);

// Maps a point from the tensor's pixels to the frame's.
void itt_point_to_source(const struct IttLetterbox *letterbox, double (*point)[2]);

// Maps x1, y1, x2, y2 from the tensor's pixels to the frame's, with the corners sorted and clipped to it.
void itt_box_to_source(const struct IttLetterbox *letterbox, double (*corners)[4]);

// Makes a decoder that waits for a key frame. It uses the converter's GPU where it can, and may outlive the converter.
// With null, it decodes on the CPU.
struct IttVideoDecoder *itt_video_new(const struct IttConverter *converter);

// Frees a decoder.
void itt_video_free(struct IttVideoDecoder *decoder);

// Takes the stream's next packet. Null ends the stream, which releases its last pictures.
//
// # Safety
// The packet's texts must be null or C strings, and its `data` must be null or `bytes` bytes.
struct IttFailure *itt_video_push(struct IttVideoDecoder *decoder, const struct IttPacket *packet);

// Sets `picture` to the next one, or to null. It fails for a stream that cannot be read at all.
struct IttFailure *itt_video_pop(struct IttVideoDecoder *decoder, struct IttVideoPicture **picture);

// Gives the stamp and `frame_id` of the picture's packet. Returns null, or why it has no pixels. The texts live as long
// as the picture does.
const char *itt_picture_describe(const struct IttVideoPicture *picture, int64_t *stamp, const char **frame_id);

// Whether the picture's pixels lie on a GPU.
bool itt_picture_is_on_gpu(const struct IttVideoPicture *picture);

// Frees a picture.
void itt_picture_free(struct IttVideoPicture *picture);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus
