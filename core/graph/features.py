def cut(graph):  # type: ignore
    return graph.split_features()
