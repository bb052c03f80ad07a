// Bare is the least program that has package work, and so the quickest to build with a profile.
package main

import "github.com/diagpipe/diagpipe/e2e/profiles/testdata/work"

func main() { println(work.Run(1)) }
