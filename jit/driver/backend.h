/* What the runtime asks of a kind of device. CUDA, HIP and the CPU each fill in one table. Arguments come checked. */
#ifndef HL_DRIVER_BACKEND_H
#define HL_DRIVER_BACKEND_H

#include "codegen/program.h"
#include "haul/check.h"

typedef struct hl_backend hl_backend;

struct haul_device {
    const hl_backend *backend;
    haul_device_info info; /* its strings are the arrays below, and the target's name */
    char id[32], name[256];
    const hl_target *target;
    int ordinal;
    void *context;        /* the backend's own */
    bool borrowed;        /* the context is the caller's */
    bool is_newer;        /* the chip has neither a row nor a family, and `target` is the nearest older one */
    bool has_map_erratum; /* Blackwell's, which cuda.c describes */
    int cuda_version;     /* the driver's, as 12030 for 12.3; or 0 */
};

struct haul_function {
    haul_device *device;
    haul_program *given;   /* as it was loaded */
    haul_program *program; /* what runs: the same, but on the CPU device */
    haul_function_info info;
    void *module;                /* the backend's own */
    char *stand_ins;             /* device memory that the tensor maps of empty views point to; NULL if there are no maps */
    void *log;                   /* device memory for what the kernel prints, or NULL; see runtime/log.h */
    void *map_pool;              /* device memory for the tensor maps that the kernel makes, or NULL; see hl_made_map */
    uint64_t map_pool_size;      /* in places */
    void *assertion;             /* the host's word for a failed assertion, or NULL; see hip_assertions.c */
    haul_function *next_watched; /* among the functions that have one */
    haul_function *without_maps; /* made under the program's lock, by the first launch that needs it; see runtime/detour.h */
};

/* The arguments of cuTensorMapEncodeTiled or cuTensorMapEncodeIm2col, innermost dimension first. */
typedef struct hl_tensor_layout {
    void *address;
    uint64_t strides[HAUL_MAX_RANK - 1]; /* in bytes, of dimensions 1 and up */
    uint64_t dims[HAUL_MAX_RANK];
    uint16_t box[HAUL_MAX_RANK]; /* for im2col, the channels, the pixels and then ones */
    int16_t lower[HL_MAX_SPATIAL], upper[HL_MAX_SPATIAL];
    uint8_t is_im2col;
    uint8_t element_strides[HAUL_MAX_RANK];
    uint8_t element; /* a haul_type */
    uint8_t rank, swizzle, fill_nan;
    uint16_t l2_promotion;
} hl_tensor_layout;

enum { HL_TENSOR_MAP_BYTES = 128, HL_STAND_IN_BYTES = 16 };
_Static_assert(sizeof(hl_tensor_layout) <= HL_TENSOR_MAP_BYTES, "the CPU device uses the layout as its map");

_Static_assert(offsetof(hl_tensor_layout, strides) == HL_MAP_STRIDES * sizeof(uint64_t) &&
                   offsetof(hl_tensor_layout, dims) == HL_MAP_EXTENTS * sizeof(uint64_t),
               "so does gfx1250, whose saved programs read these fields");

typedef struct hl_dispatch {
    haul_native_launch native;    /* the grid is not empty; the cluster is 1 x 1 x 1 if there is none */
    uint32_t total_shared_bytes;  /* static and dynamic */
    const hl_argument *arguments; /* one for each parameter; `data` is NULL for a ready tensor map */
    const char *stand_ins;        /* what the maps of empty views cover, one for each map */
    /* For the CPU device: its options, the request to stop, which it clears, a count for each haul_progress_count, and where it
     * keeps what the run found, in place of what is there. */
    const haul_check_options *checks;
    atomic_bool *interrupt;
    atomic_uint_fast64_t *progress;
    struct hl_cpu_results **results;
} hl_dispatch;

enum { HL_CAPTURE_RELAXED = 2 }; /* in both drivers */

typedef enum hl_copy_kind { HL_COPY_UPLOAD, HL_COPY_DOWNLOAD, HL_COPY_ON_DEVICE } hl_copy_kind;

/* Streams and events are the driver's own handles; a NULL stream is the default one. */
struct hl_backend {
    haul_backend kind;
    const char *prefix; /* of device ids */
    /* HAUL_ERROR_NO_DEVICE, with the reason, if there is none. */
    haul_status (*count)(int *out_count, haul_diag **out_diag);
    /* Given `ordinal`, fills in `name`, `target` and the numbers of `info`, and creates no context. For the CPU device the
     * runtime has already set `target`. */
    haul_status (*describe)(haul_device *device, haul_diag **out_diag);
    haul_status (*open)(haul_device *device, haul_diag **out_diag);
    void (*close)(haul_device *device);
    haul_status (*synchronize)(haul_device *device, haul_diag **out_diag);

    haul_status (*allocate)(haul_device *device, size_t bytes, void **out_pointer, haul_diag **out_diag);
    haul_status (*free)(haul_device *device, void *pointer, haul_diag **out_diag);
    haul_status (*copy)(haul_device *device, hl_copy_kind kind, void *to, const void *from, size_t bytes, void *stream,
                        haul_diag **out_diag);
    haul_status (*fill)(haul_device *device, void *to, uint8_t byte, size_t bytes, void *stream, haul_diag **out_diag);

    haul_status (*stream_create)(haul_device *device, void **out_stream, haul_diag **out_diag);
    haul_status (*stream_synchronize)(haul_device *device, void *stream, haul_diag **out_diag);
    haul_status (*stream_wait)(haul_device *device, void *stream, void *event, haul_diag **out_diag);
    void (*stream_destroy)(haul_device *device, void *stream);

    /* NULL for a backend with no graphs. The second sets what the thread may do during a capture, and is false if it cannot. */
    bool (*is_capturing)(haul_device *device, void *stream);
    bool (*exchange_capture_mode)(haul_device *device, unsigned *mode);

    haul_status (*event_create)(haul_device *device, void **out_event, haul_diag **out_diag);
    haul_status (*event_record)(haul_device *device, void *event, void *stream, haul_diag **out_diag);
    haul_status (*event_synchronize)(haul_device *device, void *event, haul_diag **out_diag);
    haul_status (*event_elapsed)(haul_device *device, void *start, void *end, double *out_ms, haul_diag **out_diag);
    void (*event_destroy)(haul_device *device, void *event);

    /* Given `device` and `program`, fills in `module` and `info`. */
    haul_status (*load)(haul_function *function, haul_diag **out_diag);
    void (*unload)(haul_function *function);
    /* NULL for a backend with no tensor maps. */
    haul_status (*encode_map)(haul_device *device, const hl_tensor_layout *layout, void *out_map, haul_diag **out_diag);
    haul_status (*launch)(haul_function *function, const hl_dispatch *dispatch, void *stream, haul_diag **out_diag);
};

extern const hl_backend hl_cuda_backend, hl_hip_backend;

/* Stands in for `open`, before `describe`: sets `ordinal`, `context` and `borrowed` from a CUcontext, or the current one for
 * NULL. */
haul_status hl_cuda_borrow(haul_device *device, void *context, haul_diag **out_diag);

#endif
