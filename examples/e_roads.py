"""The backbone of the European E-road network, on a map.

python examples/e_roads.py FOLDER OUTPUT.png, where FOLDER holds euroroad_edges.csv (from,to) and
euroroad_nodes.csv (id,city,lat,lon). The network is Šubelj and Bajec's (2011).
"""

import csv
import sys
from pathlib import Path

import numpy as np
import torch
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

import rcf_torch as rcf

folder, output = map(Path, sys.argv[1:])
roads = np.loadtxt(folder / "euroroad_edges.csv", np.int64, delimiter=",", skiprows=1)
with (folder / "euroroad_nodes.csv").open(encoding="utf-8") as file:
    place = {int(row["id"]): (float(row["lon"]), float(row["lat"])) for row in csv.DictReader(file)}

edge_index = torch.from_numpy(roads).T
flowed = rcf.ricci_flow(edge_index, max_iter=180, tol=0)
backbone = rcf.ricci.backbone(edge_index, flowed.length).numpy()
print(
    f"{backbone.sum()} of {len(roads)} roads are the backbone; {flowed.collapsed.sum()} collapsed"
)

segments = np.array([[place[a], place[b]] for a, b in roads])
figure = Figure(figsize=(8, 6), layout="constrained")
axes = figure.subplots()
axes.add_collection(LineCollection(segments[~backbone], colors="0.75", linewidths=0.7))
axes.add_collection(LineCollection(segments[backbone], colors="crimson", label="longer than 1.2"))
axes.set(xlim=(-11, 52), ylim=(34, 71), aspect=1.5, xlabel="longitude", ylabel="latitude")
axes.set_title("E-roads after 180 steps of Ricci flow")
axes.legend()
figure.savefig(output)
