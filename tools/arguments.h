/* The arguments of a run: from the command line and its files to the device, and back. A mistake ends the command. */
#ifndef TOOLS_ARGUMENTS_H
#define TOOLS_ARGUMENTS_H

#include "array.h"
#include "subject.h"

typedef struct argument {
    const char *name;
    const char *path; /* the file that it came from, or NULL */
    array host;
    bool is_borrowed; /* the host's data belongs to a ref_data */
    bool is_written;
    void *device;
    int64_t strides[HAUL_MAX_RANK]; /* on the device */
    size_t device_bytes;
} argument;

typedef struct arguments {
    const request *asked;
    argument *list;
    uint32_t count;
} arguments;

/* Reads the files of --in. `capacity` is at least the kernel's number of parameters. */
arguments arguments_read(const request *asked, uint32_t capacity);
void arguments_release(arguments *all, haul_device *device);

/* Takes a reference kernel's sizes and dtype from the files, and adds its outputs. */
void arguments_fit_problem(arguments *all, ref_problem *problem);
/* Takes a reference kernel's arrays from `data`. */
void arguments_borrow(arguments *all, const ref_data *data);

/* Makes the arrays that are still missing, copies every array to the device, and sets all of the launch's parameters. */
void arguments_bind(arguments *all, const haul_kernel *kernel, haul_device *device, haul_launch *launch);
void arguments_download(arguments *all, haul_device *device);
/* Stages the files of --out. */
void arguments_stage(const arguments *all);

#endif
