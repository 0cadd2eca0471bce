//! The `tripletide` command, and the server that it starts. One binary, because each takes long to link.

mod access;
mod clients;
mod cluster;
mod commands;
mod connectors;
mod crisis;
mod delivery;
mod durability;
mod formats;
mod http;
mod server;
mod space;
