// Package heap answers what keeps this process's memory alive.
//
// [Analyze] reads where resident memory is, and has package heapwalk build a tree of the paths
// from each root. Where the walk cannot run, a tree of the heap profile's allocation sites takes
// its place. Either tree is then cut into holders.
//
// A holder is a root with all that it keeps alive, less any large part that is a thing of its
// own, as two caches in one struct are. Its path follows the most weight. Weight is size, or
// growth when there were two walks.
//
// Only names from the binary reach a [Report]: never a value or a key.
package heap
