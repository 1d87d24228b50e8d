/* cuDNN's graph API. A descriptor is a list of attributes, and every graph has one engine. */
#include "vgpu/libraries/cudnn.h"

#define DESCRIPTOR "cuDNN backend descriptor"

typedef struct attribute {
    struct attribute *next;
    int name, type;
    int64_t count;
    uint64_t values[]; /* Packed as the type is. A descriptor is a node that this one holds. */
} attribute;

/* A descriptor's contents. They outlive it for as long as another descriptor refers to them. */
typedef struct {
    int type;
    unsigned holders;
    attribute *attributes;
} node;

static size_t value_bytes(int type) {
    switch (type) {
    case DNN_TYPE_BOOLEAN:
    case DNN_TYPE_CHAR:
        return 1;
    case DNN_TYPE_HANDLE:
    case DNN_TYPE_INT64:
    case DNN_TYPE_DOUBLE:
    case DNN_TYPE_VOID_PTR:
    case DNN_TYPE_BACKEND_DESCRIPTOR:
        return 8;
    case DNN_TYPE_FRACTION:
        return 16;
    default:
        return 4;
    }
}

static node *new_node(int type) {
    node *made = vgpu_allocate(sizeof *made);
    *made = (node){type, 1};
    return made;
}

static node *hold(node *held) {
    held->holders++;
    return held;
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as descriptors nest, which is about six. */
static void release(node *held) {
    if (--held->holders)
        return;
    for (attribute *each = held->attributes, *next; each; each = next) {
        for (int64_t i = 0; each->type == DNN_TYPE_BACKEND_DESCRIPTOR && i < each->count; i++)
            release((node *)each->values[i]);
        next = each->next;
        free(each);
    }
    free(held);
}

static node **contents(void *descriptor) {
    return vgpu_handle_check(descriptor, DESCRIPTOR);
}

/* It hides any earlier one of that name. */
static attribute *add(node *owner, int name, int type, int64_t count) {
    attribute *made = vgpu_allocate(sizeof *made + (size_t)count * value_bytes(type));
    *made = (attribute){owner->attributes, name, type, count};
    owner->attributes = made;
    return made;
}

static void add_number(node *owner, int name, uint64_t number) {
    add(owner, name, DNN_TYPE_INT64, 1)->values[0] = number;
}

/* Takes over the caller's hold. */
static void add_child(node *owner, int name, node *child) {
    add(owner, name, DNN_TYPE_BACKEND_DESCRIPTOR, 1)->values[0] = (uintptr_t)child;
}

static const attribute *find(const node *owner, int name) {
    const attribute *each = owner->attributes;
    while (each && each->name != name)
        each = each->next;
    return each;
}

static const attribute *need(const node *owner, int name) {
    const attribute *found = find(owner, name);
    if (!found || !found->count)
        vgpu_abort("a descriptor of type %d lacks its attribute %d", owner->type, name);
    return found;
}

static node *child(const node *owner, int name) {
    const attribute *found = need(owner, name);
    VGPU_REQUIRE(found->type == DNN_TYPE_BACKEND_DESCRIPTOR, "an attribute has the wrong type");
    return (node *)found->values[0];
}

static dnn_tensor operand(const node *operation, int name) {
    const node *described = child(operation, name);
    const attribute *sizes = need(described, DNN_ATTR_TENSOR_DIMENSIONS);
    const attribute *strides = need(described, DNN_ATTR_TENSOR_STRIDES);
    VGPU_REQUIRE(sizes->count <= DNN_DIM_MAX && strides->count == sizes->count,
                 "a tensor has up to 8 dimensions, and a stride for each");
    dnn_tensor tensor = {.rank = (int)sizes->count};
    memcpy(&tensor.type, need(described, DNN_ATTR_TENSOR_DATA_TYPE)->values, sizeof tensor.type);
    memcpy(tensor.sizes, sizes->values, (size_t)tensor.rank * sizeof *tensor.sizes);
    memcpy(tensor.strides, strides->values, (size_t)tensor.rank * sizeof *tensor.strides);
    return tensor;
}

static bool read_convolution(const node *operation, dnn_convolution *convolution) {
    static const struct {
        int type, x, w, y;
    } passes[] = {
        [DNN_FORWARD] = {DNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR,
                         DNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
                         DNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                         DNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y},
        [DNN_BACKWARD_DATA] = {DNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR,
                               DNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
                               DNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                               DNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY},
        [DNN_BACKWARD_FILTER] = {DNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR,
                                 DNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
                                 DNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                                 DNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY},
    };
    for (dnn_pass pass = DNN_FORWARD; pass <= DNN_BACKWARD_FILTER; pass++) {
        if (operation->type == passes[pass].type) {
            *convolution = (dnn_convolution){pass, operand(operation, passes[pass].x),
                                             operand(operation, passes[pass].w),
                                             operand(operation, passes[pass].y)};
            return true;
        }
    }
    return false;
}

/* Each tensor is batch, heads, sequence and width. */
static dnn_attention attention_of(const dnn_tensor *q, const dnn_tensor *v) {
    return (dnn_attention){q->type,
                           (uint64_t)q->sizes[0],
                           (uint64_t)q->sizes[1],
                           (uint64_t)v->sizes[1],
                           (uint64_t)q->sizes[2],
                           (uint64_t)v->sizes[2],
                           (uint64_t)q->sizes[3],
                           (uint64_t)v->sizes[3]};
}

static bool read_fused_attention(const node *operation, dnn_attention *attention) {
    bool is_backward = operation->type == DNN_BACKEND_OPERATION_SDPA_BWD_DESCRIPTOR;
    if (!is_backward && operation->type != DNN_BACKEND_OPERATION_SDPA_FWD_DESCRIPTOR)
        return false;
    dnn_tensor q = operand(operation, is_backward ? DNN_ATTR_OPERATION_SDPA_BWD_QDESC
                                                  : DNN_ATTR_OPERATION_SDPA_FWD_QDESC);
    dnn_tensor v = operand(operation, is_backward ? DNN_ATTR_OPERATION_SDPA_BWD_VDESC
                                                  : DNN_ATTR_OPERATION_SDPA_FWD_VDESC);
    *attention = attention_of(&q, &v);
    attention->is_backward = attention->sums_in_workspace = is_backward;
    return true;
}

static bool gives_real_floats(const node *product) {
    const attribute *is_virtual =
        find(child(product, DNN_ATTR_OPERATION_MATMUL_CDESC), DNN_ATTR_TENSOR_IS_VIRTUAL);
    return !(is_virtual && is_virtual->values[0]) &&
           operand(product, DNN_ATTR_OPERATION_MATMUL_CDESC).type == DNN_DATA_FLOAT;
}

/* cudnn_frontend also spells attention out, as two matrix products forward and five backward.
 * The first is Q by K transposed. The second backward is P transposed by dO, which is as wide as V.
 * Unless it is to be deterministic, it has dQ summed in floats of its own. */
static bool read_spelled_attention(const attribute *operations, dnn_attention *attention) {
    enum { FORWARD_PRODUCTS = 2, BACKWARD_PRODUCTS = 5 };
    const node *products[BACKWARD_PRODUCTS];
    int count = 0;
    bool has_sum = false;
    for (int64_t i = 0; i < operations->count && count < BACKWARD_PRODUCTS; i++) {
        const node *operation = (const node *)operations->values[i];
        if (operation->type == DNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR) {
            products[count++] = operation;
            has_sum |= gives_real_floats(operation);
        }
    }
    if (count != FORWARD_PRODUCTS && count != BACKWARD_PRODUCTS)
        return false;
    dnn_tensor q = operand(products[0], DNN_ATTR_OPERATION_MATMUL_ADESC);
    dnn_tensor k = operand(products[0], DNN_ATTR_OPERATION_MATMUL_BDESC);
    dnn_tensor v = operand(products[1], DNN_ATTR_OPERATION_MATMUL_BDESC);
    v.sizes[1] = k.sizes[1];
    v.sizes[2] = k.sizes[3];
    *attention = attention_of(&q, &v);
    attention->is_backward = count == BACKWARD_PRODUCTS;
    attention->is_deterministic = !has_sum;
    return true;
}

static uint64_t graph_workspace(const node *graph) {
    const attribute *operations = need(graph, DNN_ATTR_OPERATIONGRAPH_OPS);
    dnn_convolution convolution;
    dnn_attention attention;
    for (int64_t i = 0; i < operations->count; i++) {
        const node *operation = (const node *)operations->values[i];
        if (read_convolution(operation, &convolution))
            return dnn_convolution_workspace(&convolution);
        if (read_fused_attention(operation, &attention))
            return dnn_attention_workspace(&attention);
    }
    if (read_spelled_attention(operations, &attention))
        return dnn_attention_workspace(&attention);
    vgpu_note_estimate("a cuDNN graph of an unknown kind is taken to need no workspace");
    return 0;
}

static uint64_t configuration_workspace(const node *configuration) {
    return graph_workspace(
        child(child(configuration, DNN_ATTR_ENGINECFG_ENGINE), DNN_ATTR_ENGINE_OPERATION_GRAPH));
}

static void finalize_configuration(node *configuration) {
    add_number(configuration, DNN_ATTR_ENGINECFG_WORKSPACE_SIZE,
               configuration_workspace(configuration));
    add(configuration, DNN_ATTR_ENGINECFG_SHARED_MEMORY_USED, DNN_TYPE_INT32, 1);
}

static node *only_configuration(node *graph) {
    node *engine = new_node(DNN_BACKEND_ENGINE_DESCRIPTOR);
    add_child(engine, DNN_ATTR_ENGINE_OPERATION_GRAPH, hold(graph));
    add_number(engine, DNN_ATTR_ENGINE_GLOBAL_INDEX, 0);
    node *configuration = new_node(DNN_BACKEND_ENGINECFG_DESCRIPTOR);
    add_child(configuration, DNN_ATTR_ENGINECFG_ENGINE, engine);
    finalize_configuration(configuration);
    return configuration;
}

VGPU_CALL(cudnnBackendCreateDescriptor, int type, void **descriptor) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    *descriptor = vgpu_handle_new(DESCRIPTOR, sizeof(node *));
    *contents(*descriptor) = new_node(type);
    return VGPU_OK;
}

VGPU_CALL(cudnnBackendDestroyDescriptor, void *descriptor) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    if (descriptor)
        release(*contents(descriptor));
    return vgpu_library_destroy(descriptor, DESCRIPTOR);
}

VGPU_CALL(cudnnBackendSetAttribute, void *descriptor, int name, int type, int64_t count,
          const void *values) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    VGPU_REQUIRE(count >= 0 && (values || !count), "an attribute lacks its values");
    attribute *made = add(*contents(descriptor), name, type, count);
    if (count)
        memcpy(made->values, values, (size_t)count * value_bytes(type));
    for (int64_t i = 0; type == DNN_TYPE_BACKEND_DESCRIPTOR && i < count; i++)
        made->values[i] = (uintptr_t)hold(*contents((void *)made->values[i]));
    return VGPU_OK;
}

/* Adds the attributes that cuDNN works out. */
VGPU_CALL(cudnnBackendFinalize, void *descriptor) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    node *own = *contents(descriptor);
    if (own->type == DNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
        add_number(own, DNN_ATTR_OPERATIONGRAPH_ENGINE_GLOBAL_COUNT, 1);
    else if (own->type == DNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
        add_child(own, DNN_ATTR_ENGINEHEUR_RESULTS,
                  only_configuration(child(own, DNN_ATTR_ENGINEHEUR_OPERATION_GRAPH)));
    else if (own->type == DNN_BACKEND_ENGINECFG_DESCRIPTOR)
        finalize_configuration(own);
    else if (own->type == DNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR)
        add_number(own, DNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE,
                   configuration_workspace(child(own, DNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG)));
    return VGPU_OK;
}

/* What was never set is an empty list, as an engine's knobs and notes are. */
VGPU_CALL(cudnnBackendGetAttribute, void *descriptor, int name, int type, int64_t room,
          int64_t *count, void *values) {
    VGPU_ENTER(VGPU_NEEDS_NOTHING);
    const attribute *found = find(*contents(descriptor), name);
    int64_t available = found ? found->count : 0;
    int64_t given = values ? MIN(room, available) : 0;
    if (count)
        *count = given ? given : available;
    if (given <= 0)
        return VGPU_OK;
    VGPU_REQUIRE(type == found->type, "an attribute is read as another type than it has");
    if (type != DNN_TYPE_BACKEND_DESCRIPTOR) {
        memcpy(values, found->values, (size_t)given * value_bytes(type));
        return VGPU_OK;
    }
    for (int64_t i = 0; i < given; i++) {
        node **target = contents(((void **)values)[i]);
        node *former = *target;
        *target = hold((node *)found->values[i]);
        release(former);
    }
    return VGPU_OK;
}

VGPU_CALL(cudnnBackendExecute, void *handle, void *plan, void *arguments) {
    VGPU_ENTER(VGPU_NEEDS_CONTEXT);
    need(*contents(plan), DNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE);
    contents(arguments);
    return vgpu_library_launch(handle, DNN_HANDLE);
}
