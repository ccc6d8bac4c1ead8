-- haul from LuaJIT, over the bare ABI: y = 3 x, on the CPU device.   luajit scale.lua [path of libhaul.so]
local ffi = require("ffi")
ffi.cdef [[
typedef void *handle;
const char *haul_diag_text(handle diag);
handle haul_builder_create(const char *name);
handle haul_builder_locate(handle b, const char *file, uint32_t line);
int32_t haul_builder_finish(handle b, handle *kernel, handle *diag);
uint32_t haul_type_from_name(const char *name);
handle haul_param_view(handle b, const char *name, uint32_t element, uint32_t rank, uint32_t access);
handle haul_shared_1d(handle b, const char *name, uint32_t element, int64_t count);
handle haul_thread_id(handle b, uint32_t axis);
handle haul_f32(handle b, float value);
handle haul_mul(handle b, handle x, handle y);
handle haul_at1(handle b, handle view, handle index);
handle haul_load(handle b, handle place);
void haul_store(handle b, handle place, handle value);
handle haul_copy_async(handle b, handle to, handle from, uint32_t count, uint32_t flags);
void haul_wait(handle b, handle *tokens, uint32_t count);
int32_t haul_compile(handle kernel, const char *target, handle options, handle *program, handle *diag);
int32_t haul_device_open(const char *id, handle *device, handle *diag);
int32_t haul_function_load(handle device, handle program, handle *loaded, handle *diag);
int32_t haul_launch_create(handle loaded, handle *launch, handle *diag);
void haul_launch_set_view(handle launch, const char *name, uint32_t element, void *data, uint32_t rank, const int64_t *shape,
                          const int64_t *strides);
void haul_launch_set_grid(handle launch, uint32_t x, uint32_t y, uint32_t z);
int32_t haul_launch_run(handle launch, handle stream, handle *diag);
]]
local haul = ffi.load(arg[1] or "haul")
local READ, WRITE, COUNT, f32 = 1, 2, 128, haul.haul_type_from_name("f32")
local out, diag = ffi.new("handle[1]"), ffi.new("handle[1]")

-- Returns what a call left in `out`.
local function check(status)
    if status ~= 0 then error(ffi.string(haul.haul_diag_text(diag[0])), 2) end
    return out[0]
end

-- b.NAME(...) is haul_NAME(builder, ...), and diagnostics then name the Lua line.
local builder = haul.haul_builder_create("triple")
local b = setmetatable({}, {__index = function(_, name)
    local from = debug.getinfo(2, "Sl")
    return function(...) return haul["haul_" .. name](haul.haul_builder_locate(builder, from.short_src, from.currentline), ...) end
end})

local x, y, me = b.param_view("x", f32, 1, READ), b.param_view("y", f32, 1, WRITE), b.thread_id(0)
local mine = b.at1(b.shared_1d("tile", f32, COUNT), me)
b.wait(ffi.new("handle[1]", b.copy_async(mine, b.at1(x, me), 1, 0)), 1)
b.store(b.at1(y, me), b.mul(b.load(mine), b.f32(3)))

local program = check(haul.haul_compile(check(haul.haul_builder_finish(builder, out, diag)), "sm_80", nil, out, diag))
local device = check(haul.haul_device_open("cpu:sm_80", out, diag))
local launch = check(haul.haul_launch_create(check(haul.haul_function_load(device, program, out, diag)), out, diag))
local xs, ys, shape = ffi.new("float[?]", COUNT), ffi.new("float[?]", COUNT), ffi.new("int64_t[1]", COUNT)
for i = 0, COUNT - 1 do xs[i] = i end
haul.haul_launch_set_view(launch, "x", f32, xs, 1, shape, nil)
haul.haul_launch_set_view(launch, "y", f32, ys, 1, shape, nil)
haul.haul_launch_set_grid(launch, 1, 1, 1)
check(haul.haul_launch_run(launch, nil, diag))
for i = 0, COUNT - 1 do assert(ys[i] == 3 * i) end
print(COUNT .. " results are right.")
