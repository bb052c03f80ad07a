// Plugin is a Go plugin with a variable, which is all that the tests of /heap need of one.
package main

// Kept is a root that the host's own segments do not have.
var Kept = make([]byte, 1<<20)

func main() {}
