package main

import "github.com/diagpipe/diagpipe/internal/analysis"

var descriptorsCommand = groupsCommand("descriptors", "List open files and connections in groups, those that grow first", "5", "", analysis.Descriptors)
