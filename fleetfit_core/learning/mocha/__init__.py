"""Mocha (Smith et al., 2017): federated multi-task learning by dual coordinate ascent.

With weights c that sum to 1 on each node, it minimises

    Σ_t Σ_i c_ti·loss(y_ti, w_t·x_ti)  +  (λ/2)·tr(W Ω Wᵀ).

Node t keeps a dual variable α_ti for each row and sends only v_t = Σ_i c_ti·α_ti·x_ti. With
S = Ω⁻¹, the weights are W = V S / λ. `local` is the node's side and `central` the coordinator's.
"""
