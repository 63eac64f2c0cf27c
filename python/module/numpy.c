/* NumPy arrays, through NumPy's own C interface: the quickest way in, and the only one for bf16. */
#include "module.h"

/* Smaller results use NumPy's allocator, which is quicker at that size. */
enum { SMALLEST_OWN_BYTES = 16384 };

static PyArray_Descr *descriptors[TW_DTYPE_COUNT];

bool numpy_start(void) {
    const int numbers[TW_DTYPE_COUNT] = {
        [TW_F32] = NPY_FLOAT32, [TW_F16] = NPY_FLOAT16, [TW_F64] = NPY_FLOAT64, [TW_I8] = NPY_INT8,
        [TW_U8] = NPY_UINT8,    [TW_I32] = NPY_INT32,   [TW_I64] = NPY_INT64};
    for (tw_dtype dtype = TW_F32; dtype < TW_DTYPE_COUNT; dtype++)
        if (dtype != TW_BF16)
            descriptors[dtype] = PyArray_DescrFromType(numbers[dtype]);
    PyObject *package = PyImport_ImportModule("ml_dtypes");
    PyObject *type = package ? PyObject_GetAttrString(package, "bfloat16") : NULL;
    const bool found = type && PyArray_DescrConverter(type, &descriptors[TW_BF16]);
    Py_XDECREF(type);
    Py_XDECREF(package);
    return found;
}

static tw_dtype dtype_of(int number) {
    for (tw_dtype dtype = TW_F32; dtype < TW_DTYPE_COUNT; dtype++)
        if (descriptors[dtype]->type_num == number)
            return dtype;
    return number == NPY_LONGLONG ? TW_I64 : TW_ABSENT;
}

view_result numpy_view(PyObject *object, bool writable, tw_tensor *tensor) {
    PyArrayObject *array = (PyArrayObject *)object;
    if (!PyArray_CheckExact(object) || PyArray_NDIM(array) > TW_MAX_RANK ||
        !PyArray_ISNOTSWAPPED(array) || !PyArray_ISALIGNED(array) ||
        (writable && !PyArray_ISWRITEABLE(array)))
        return VIEW_DECLINED;
    tensor->dtype = dtype_of(PyArray_TYPE(array));
    if (tensor->dtype == TW_ABSENT)
        return VIEW_DECLINED;
    const int shift = __builtin_ctzll(tw_dtype_size(tensor->dtype));
    tensor->data = PyArray_DATA(array);
    tensor->device = TW_CPU;
    tensor->prepared = NULL;
    tensor->rank = PyArray_NDIM(array);
    for (int axis = 0; axis < tensor->rank; axis++) {
        tensor->shape[axis] = PyArray_DIM(array, axis);
        tensor->strides[axis] = PyArray_STRIDE(array, axis) >> shift;
    }
    return VIEW_DONE;
}

static PyObject *new_array(const tw_tensor *tensor) {
    npy_intp strides[TW_MAX_RANK];
    for (int axis = 0; axis < tensor->rank; axis++)
        strides[axis] = tensor->strides[axis] * (npy_intp)tw_dtype_size(tensor->dtype);
    PyArray_Descr *descriptor = descriptors[tensor->dtype];
    Py_INCREF((PyObject *)descriptor);
    return PyArray_NewFromDescr(&PyArray_Type, descriptor, tensor->rank, tensor->shape, strides,
                                tensor->data, tensor->data ? NPY_ARRAY_WRITEABLE : 0, NULL);
}

PyObject *numpy_wrap(const tw_tensor *tensor, PyObject *owner) {
    PyObject *array = new_array(tensor);
    if (!array)
        Py_DECREF(owner);
    else if (PyArray_SetBaseObject((PyArrayObject *)array, owner) < 0)
        Py_CLEAR(array);
    return array;
}

static void free_block(PyObject *capsule) {
    tw_free(PyCapsule_GetPointer(capsule, NULL));
}

PyObject *numpy_create(tw_tensor *tensor) {
    const size_t bytes = (size_t)tw_tensor_count(tensor) * tw_dtype_size(tensor->dtype);
    if (bytes < SMALLEST_OWN_BYTES) {
        tensor->data = NULL;
        PyObject *array = new_array(tensor);
        tensor->data = array ? PyArray_DATA((PyArrayObject *)array) : NULL;
        return array;
    }
    if (!succeeded(tw_tensor_alloc(tensor)))
        return NULL;
    PyObject *owner = PyCapsule_New(tensor->data, NULL, free_block);
    if (!owner)
        tw_free(tensor->data);
    return owner ? numpy_wrap(tensor, owner) : NULL;
}
