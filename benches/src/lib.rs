//! Baselines, and the harness that times Tripletide against them.
