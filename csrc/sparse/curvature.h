// The stable flow step and the curvature loss of an edge list, given its resistances. Their twin is
// rcf_torch/engines/curvature.py. Sums are in double: a hub adds its terms one by one.
#pragma once

#include "../cpu/team.h"
#include "../formulas/edge_curvature.h"
#include "simple_graph.h"

namespace rcf::sparse {

// Entries of weight 0 are no edges. Outputs for the edges must start as zeros.
template <class T>
class Curvature {
  struct Component {
    double nodes, edges, weight, curvature;       // totals
    double mean_curvature, mean_degree, softest;  // The last is 1 / stiffest.
    double stiffest = kTiny<T>, ties;
    double by_log_weight, by_log_scale;  // totals in the backward pass
  };

  struct Edge : EdgeCurvature<double> {
    int index, low, high;
    Component& component;

    bool is_stiffest() const { return ties_with(T(stiffness()), T(component.stiffest)); }
    double growth(double eta, bool center) const {
      return log_growth(eta * component.softest, center ? component.mean_curvature : 0);
    }
    double error(double target) const {
      return loss_error(target, component.mean_curvature, component.mean_degree);
    }
  };

  const std::int64_t* ends_;
  const T *weight_, *resistance_;
  const int edge_count_;
  std::vector<double> node_;
  Ints component_of_;
  std::vector<Component> components_;
  double existing_ = 0;

 public:
  Curvature(const std::int64_t* ends, const std::int64_t* label, const T* weight,
            const T* resistance, int edges, int nodes)
      : ends_(ends),
        weight_(weight),
        resistance_(resistance),
        edge_count_(edges),
        node_(nodes, 1),
        component_of_(nodes) {
    for (int v = nodes - 1; v >= 0; --v) {  // A component is named by its last node.
      if (label[v] == v) component_of_[v] = int(components_.size()), components_.emplace_back();
      ++components_[component_of_[v] = component_of_[label[v]]].nodes;
    }
    each_edge([&](const Edge& edge) {
      const double load = edge.weight * resistance_[edge.index] / 2;
      node_[edge.low] -= load, node_[edge.high] -= load;
    });
    each_edge([&](const Edge& edge) {
      Component& own = edge.component;
      ++own.edges, own.weight += edge.weight, own.curvature += edge.curvature();
      own.stiffest = larger(own.stiffest, edge.stiffness());
    });
    for (Component& own : components_) {
      own.mean_curvature = own.curvature / own.edges, own.mean_degree = 2 * own.weight / own.nodes;
      own.softest = 1 / own.stiffest, existing_ += own.edges;
    }
  }

  void step(double eta, bool center, T* flowed) {
    each_edge([&](const Edge& edge) { flowed[edge.index] = T(edge.growth(eta, center)); });
    cpu::Row<T>{edge_count_}.each([&](auto at) { at.store(flowed, at(weight_) * at.exp(at(flowed))); });
  }

  // A step adds to log w, so the backward pass works with the gradient of log w.
  void step_backward(double eta, bool center, const T* flowed, const T* incoming, T* by_weight,
                     T* by_resistance) {
    const auto by_log_weight = [&](const Edge& e) { return double(incoming[e.index]) * flowed[e.index]; };
    each_edge([&](const Edge& edge) {
      Component& own = edge.component;
      own.by_log_weight += by_log_weight(edge), own.by_log_scale += by_log_weight(edge) * edge.growth(eta, center);
      own.ties += edge.is_stiffest();
    });
    pull_back(by_weight, by_resistance, [&](const Edge& edge) {
      const Component& own = edge.component;
      const double shared = center ? own.by_log_weight / own.edges : 0;
      return Gradient{by_log_weight(edge) / edge.weight, (by_log_weight(edge) - shared) * eta * own.softest,
                      edge.is_stiffest() ? -own.by_log_scale / own.ties : 0};
    });
  }

  // A target of NaN stands for each component's mean.
  double loss(double target) {
    double total = 0;
    each_edge([&](const Edge& edge) { total += edge.error(target) * edge.error(target); });
    return total / larger(existing_, 1.0);
  }

  void loss_backward(double target, double incoming, T* by_weight, T* by_resistance) {
    const auto by_curvature = [&](const Edge& edge) {
      return 2 * incoming / existing_ * edge.error(target) / edge.component.mean_degree;
    };
    each_edge([&](const Edge& e) { e.component.by_log_scale += by_curvature(e) * e.curvature(); });
    pull_back(by_weight, by_resistance, [&](const Edge& edge) {
      return Gradient{-edge.component.by_log_scale / edge.component.weight, by_curvature(edge), 0};
    });
  }

 private:
  struct Gradient {
    double weight, curvature, log_stiffness;
  };

  template <class Visit>
  RCF_INLINE void each_edge(Visit visit) {
    for (int index = 0; index < edge_count_; ++index) {
      if (weight_[index] == 0) continue;
      const int low = int(ends_[index]), high = int(ends_[std::size_t(edge_count_) + index]);
      visit(Edge{{weight_[index], 1.0 / resistance_[index], node_[low] + node_[high]}, index, low, high, components_[component_of_[low]]});
    }
  }

  // From each edge's own gradients, through the node curvatures, to the weights and resistances.
  template <class GradientOf>
  void pull_back(T* by_weight, T* by_resistance, GradientOf gradient_of) {
    std::vector<double> by_node(node_.size());
    each_edge([&](const Edge& edge) {
      const Gradient by = gradient_of(edge);
      const EdgeGradient<double> through = edge.pull_back(by.curvature, by.log_stiffness);
      by_node[edge.low] += through.ends, by_node[edge.high] += through.ends;
      by_weight[edge.index] = T(by.weight);
      by_resistance[edge.index] = T(through.resistance);
    });
    each_edge([&](const Edge& edge) {
      const double by_load = -(by_node[edge.low] + by_node[edge.high]) / 2;
      by_weight[edge.index] += T(by_load * resistance_[edge.index]);
      by_resistance[edge.index] += T(by_load * edge.weight);
    });
  }
};

}  // namespace rcf::sparse
