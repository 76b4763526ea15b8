// The stable flow step and the curvature loss of an edge list, given its resistances. Their twin is
// rcf_torch/engines/geometry.py. Sums are in double: a hub adds its terms one by one.
#pragma once

#include "../cpu/team.h"
#include "../dense/network.h"
#include "pattern.h"

namespace rcf::sparse {

// Places of weight 0 are no edges. Outputs that are per place must start as zeros.
template <class T>
class Curvature {
  struct Component {
    double nodes, edges, weight, curvature;       // totals
    double mean_curvature, mean_degree, softest;  // The last is 1 / stiffest.
    double stiffest = kTiny<T>, credit, moment, ties;
  };

  struct Edge {
    int place, low, high;
    Component& component;
    double weight, conductance, ends;  // w, 1/R and p_i + p_j

    double curvature() const { return 2 * ends * conductance; }
    double stiffness() const { return 2 * larger(1.0, std::abs(ends)) * conductance; }
    bool is_stiffest() const { return ties_with(T(stiffness()), T(component.stiffest)); }
    double excess() const { return curvature() - component.mean_curvature; }
  };

  const std::int64_t* ends_;
  const T *weight_, *resistance_;
  const int places_;
  std::vector<double> node_;
  Ints component_of_;
  std::vector<Component> components_;
  double edges_ = 0;

 public:
  Curvature(const std::int64_t* ends, const std::int64_t* label, const T* weight,
            const T* resistance, int places, int nodes)
      : ends_(ends),
        weight_(weight),
        resistance_(resistance),
        places_(places),
        node_(nodes, 1),
        component_of_(nodes) {
    for (int v = nodes - 1; v >= 0; --v) {  // A component is named by its last node.
      if (label[v] == v) component_of_[v] = int(components_.size()), components_.emplace_back();
      ++components_[component_of_[v] = component_of_[label[v]]].nodes;
    }
    each_edge([&](const Edge& edge) {
      const double load = edge.weight * resistance_[edge.place] / 2;
      node_[edge.low] -= load, node_[edge.high] -= load;
    });
    each_edge([&](const Edge& edge) {
      Component& own = edge.component;
      ++own.edges, own.weight += edge.weight, own.curvature += edge.curvature();
      own.stiffest = larger(own.stiffest, edge.stiffness());
    });
    for (Component& own : components_) {
      own.mean_curvature = own.curvature / own.edges, own.mean_degree = 2 * own.weight / own.nodes;
      own.softest = 1 / own.stiffest, edges_ += own.edges;
    }
  }

  void step(double eta, bool center, T* flowed) {
    each_edge([&](const Edge& edge) { flowed[edge.place] = T(push(edge, eta, center)); });
    cpu::Row<T>{places_}.each([&](auto at) { at.store(flowed, at(weight_) * at.exp(at(flowed))); });
  }

  // A step adds to log w, so the incoming gradient counts as a credit on that.
  void step_backward(double eta, bool center, const T* flowed, const T* incoming, T* by_weight,
                     T* by_resistance) {
    const auto credit = [&](const Edge& e) { return double(incoming[e.place]) * flowed[e.place]; };
    each_edge([&](const Edge& edge) {
      Component& own = edge.component;
      own.credit += credit(edge), own.moment += credit(edge) * push(edge, eta, center);
      own.ties += edge.is_stiffest();
    });
    pull_back(by_weight, by_resistance, [&](const Edge& edge) {
      const Component& own = edge.component;
      const double shared = center ? own.credit / own.edges : 0;
      return Gradient{credit(edge) / edge.weight, (credit(edge) - shared) * eta * own.softest,
                      edge.is_stiffest() ? -own.moment * own.softest / own.ties : 0};
    });
  }

  // A target of NaN stands for each component's mean.
  double loss(double target) {
    double total = 0;
    each_edge([&](const Edge& edge) { total += error(edge, target) * error(edge, target); });
    return total / larger(edges_, 1.0);
  }

  void loss_backward(double target, double incoming, T* by_weight, T* by_resistance) {
    const auto by_curvature = [&](const Edge& edge) {
      return 2 * incoming / edges_ * error(edge, target) / edge.component.mean_degree;
    };
    each_edge([&](const Edge& e) { e.component.moment += by_curvature(e) * e.curvature(); });
    pull_back(by_weight, by_resistance, [&](const Edge& edge) {
      return Gradient{-edge.component.moment / edge.component.weight, by_curvature(edge), 0};
    });
  }

 private:
  struct Gradient {
    double weight, curvature, stiffness;
  };

  template <class Visit>
  RCF_INLINE void each_edge(Visit visit) {
    for (int place = 0; place < places_; ++place) {
      if (weight_[place] == 0) continue;
      const int low = int(ends_[place]), high = int(ends_[std::size_t(places_) + place]);
      visit(Edge{place, low, high, components_[component_of_[low]], weight_[place],
                 1.0 / resistance_[place], node_[low] + node_[high]});
    }
  }

  static double push(const Edge& edge, double eta, bool center) {
    return (center ? edge.excess() : edge.curvature()) * eta * edge.component.softest;
  }

  static double error(const Edge& edge, double target) {
    if (target == target) return edge.curvature() / edge.component.mean_degree - target;
    return edge.excess() / edge.component.mean_degree;
  }

  // From each edge's own gradients, through the node curvatures, to the weights and resistances.
  template <class GradientOf>
  void pull_back(T* by_weight, T* by_resistance, GradientOf gradient_of) {
    std::vector<double> by_node(node_.size());
    each_edge([&](const Edge& edge) {
      const Gradient by = gradient_of(edge);
      const double by_scale = by.stiffness * edge.stiffness();
      const double by_ends = 2 * edge.conductance * by.curvature +
                             (std::abs(edge.ends) > 1 ? by_scale / edge.ends : 0);
      by_node[edge.low] += by_ends, by_node[edge.high] += by_ends;
      by_weight[edge.place] = T(by.weight);
      by_resistance[edge.place] =
          T(-(by.curvature * edge.curvature() + by_scale) * edge.conductance);
    });
    each_edge([&](const Edge& edge) {
      const double by_load = -(by_node[edge.low] + by_node[edge.high]) / 2;
      by_weight[edge.place] += T(by_load * resistance_[edge.place]);
      by_resistance[edge.place] += T(by_load * edge.weight);
    });
  }
};

}  // namespace rcf::sparse
