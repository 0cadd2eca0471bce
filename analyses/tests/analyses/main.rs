//! Trust and predictions, in replays and on a hub. `fixtures/regenerate.py` makes the answers that they are compared with.

mod predictions;
mod settings;
mod support;
mod trust;
