/* Graphs that come from capture. Each is a list of work, which is replayed in the order in which it was captured. */
#include "standin.h"

struct CUgraph_st {
    enum { DESTROYED, TEMPLATE, EXECUTABLE } state;
    Work *nodes;
    size_t count;
};

static struct CUgraph_st graphs[1 << 18];
static size_t used;

#define REQUIRE_GRAPH(graph, wanted) REQUIRE(IN_POOL(graph, graphs, used) && (graph)->state == wanted, INVALID_VALUE)

CUgraph new_graph(void) {
    if (used == COUNT(graphs)) return NULL;
    graphs[used].state = TEMPLATE;
    return &graphs[used++];
}

void add_node(CUgraph graph, const Work *work) {
    graph->nodes = realloc(graph->nodes, ++graph->count * sizeof *work);
    Work *node = &graph->nodes[graph->count - 1];
    *node = *work;
    if (work->arguments) node->arguments = memcpy(malloc(work->argument_bytes), work->arguments, work->argument_bytes);
}

void destroy_graph(CUgraph graph) {
    for (size_t i = 0; i < graph->count; i++) free(graph->nodes[i].arguments);
    free(graph->nodes);
    *graph = (struct CUgraph_st){DESTROYED};
}

static struct CUgraph_st executable_copy(CUgraph graph) {
    struct CUgraph_st copy = {EXECUTABLE};
    for (size_t i = 0; i < graph->count; i++) add_node(&copy, &graph->nodes[i]);
    return copy;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count) {
    ENTER;
    REQUIRE_GRAPH(graph, TEMPLATE);
    REQUIRE(count, INVALID_VALUE);
    REQUIRE(!nodes, NOT_SUPPORTED);
    *count = graph->count;
    return CUDA_SUCCESS;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags) {
    enum { ALLOWED = CUDA_GRAPH_INSTANTIATE_FLAG_AUTO_FREE_ON_LAUNCH | CUDA_GRAPH_INSTANTIATE_FLAG_DEVICE_LAUNCH |
                     CUDA_GRAPH_INSTANTIATE_FLAG_USE_NODE_PRIORITY };
    ENTER_CONTEXT(context);
    REQUIRE_GRAPH(graph, TEMPLATE);
    REQUIRE(executable && !(flags & ~ALLOWED), INVALID_VALUE);
    CUgraph copy = new_graph();
    REQUIRE(copy, OUT_OF_MEMORY);
    *copy = executable_copy(graph);
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream) {
    ENTER_CONTEXT(context);
    REQUIRE_GRAPH((CUgraph)executable, EXECUTABLE);
    TRY(refuse_if_capturing(stream));
    /* Another thread may destroy the original while a kernel is interpreted. */
    struct CUgraph_st graph = executable_copy((CUgraph)executable);
    CUresult status = CUDA_SUCCESS;
    for (size_t i = 0; i < graph.count && !status; i++) status = enqueue(&graph.nodes[i], stream, context);
    destroy_graph(&graph);
    return status;
}

CUresult cuGraphDestroy(CUgraph graph) {
    ENTER;
    REQUIRE_GRAPH(graph, TEMPLATE);
    destroy_graph(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable) {
    ENTER;
    REQUIRE_GRAPH((CUgraph)executable, EXECUTABLE);
    destroy_graph((CUgraph)executable);
    return CUDA_SUCCESS;
}
