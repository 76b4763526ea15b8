"""How tightly each country's networks are knit, from Ricci flow on the Internet of July 2006.

python examples/internet_by_country.py FOLDER OUTPUT.png [STEPS], where FOLDER holds
as-22july06.gml.gz (M. Newman, from Route Views) and asn_country.csv.gz (asn,country,share).

The country table dates from June 2026, twenty years after the graph. It covers 70% of the nodes,
and some of their numbers will have changed hands.
"""

import csv
import gzip
import sys
from pathlib import Path

import networkx
import torch
from matplotlib.figure import Figure

import rcf_torch as rcf

folder, output = map(Path, sys.argv[1:3])
steps = int(sys.argv[3]) if len(sys.argv) > 3 else 20
graph = networkx.read_gml(folder / "as-22july06.gml.gz", label="id")
with gzip.open(folder / "asn_country.csv.gz", "rt") as file:
    country_of = {row["asn"]: row["country"] for row in csv.DictReader(file)}
countries = sorted(set(country_of.values()))
number = {code: i for i, code in enumerate(countries)}
group = [number.get(country_of.get(graph.nodes[v]["label"]), -1) for v in range(len(graph))]

edge_index = torch.tensor(list(graph.edges)).T
length = rcf.ricci_flow(edge_index, max_iter=steps, progress=True).length
found = rcf.ricci.group_lengths(edge_index, length, torch.tensor(group))

figure = Figure(figsize=(6.5, 6), layout="constrained")
axes = figure.subplots()
print("country  inside  leaving  links inside")
for i in found.edges_inside.topk(25).indices:
    code, inside, leaving = countries[found.group[i]], found.inside[i], found.leaving[i]
    print(f"{code:7} {inside:7.2f} {leaving:8.2f} {found.edges_inside[i]:13}")
    axes.plot(inside, leaving, "o", color="steelblue")
    axes.annotate(code, (inside, leaving), xytext=(4, 3), textcoords="offset points")
axes.axline((1, 1), slope=1, color="0.6", linestyle="--")
axes.set(xlabel="mean length of the links inside", ylabel="mean length of the links leaving")
axes.set_title(f"The 25 countries with most links, after {steps} steps")
figure.savefig(output)
