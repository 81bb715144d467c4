//! Properties files and the settings of nodes, topics and mirrors.
