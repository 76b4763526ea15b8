"""Search, few labels, clusters and the loss, each against its rivals and its controls."""

from clusters import clusters
from few_labels import few_labels
from flow_loss import loss
from search import cost, search
from timing import main

if __name__ == "__main__":
    main(__doc__, [search, cost, few_labels, clusters, loss])
