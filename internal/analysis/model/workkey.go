package model

import (
	"cmp"
	"slices"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
)

// WorkKey is what the requests of one kind share.
type WorkKey struct {
	System, Method string
	// Name is a route, an RPC's method or a job's name. A request with no route or a
	// catch-all, as in a proxy, goes by the shape of its path, such as /users/*/orders.
	Name string
}

// String returns the key as answers name it, such as "GET /orders/{id}".
func (k WorkKey) String() string { return strings.TrimPrefix(k.Method+" "+k.Name, " ") }

// Clients choose methods and paths, so both are bounded in every way.
const (
	maxRareMethods = 8
	maxShapes      = 128
	maxShapeDepth  = 4
	maxSiblings    = 16 // more names than this at one place are values, such as users
	maxSegmentSize = 40
	anySegment     = "*"
)

// WorkKeys gives requests their keys. The zero value is ready.
type WorkKeys struct {
	root    shape
	shapes  int
	methods []string // the rare ones
}

// shape is the start of some paths.
type shape struct {
	name     string
	children map[string]*shape
}

// Of returns the key of a request or another activity.
func (k *WorkKeys) Of(w *event.Work) WorkKey {
	key := WorkKey{w.System, k.methodOf(w.Method), cmp.Or(w.Route, w.Operation, w.Host)}
	if w.IsUnrouted() {
		key.Name = k.shapeOf(w.Path)
	}
	return key
}

var usualMethods = []string{"", "GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS"}

func (k *WorkKeys) methodOf(method string) string {
	if slices.Contains(usualMethods, method) || slices.Contains(k.methods, method) {
		return method
	}
	if len(k.methods) == maxRareMethods || len(method) > maxSegmentSize {
		return anySegment
	}
	k.methods = append(k.methods, method)
	return method
}

func (k *WorkKeys) shapeOf(path string) string {
	at, depth := &k.root, 0
	for segment := range strings.SplitSeq(strings.TrimPrefix(path, "/"), "/") {
		if depth++; at.children[segment] == nil && (depth > maxShapeDepth || k.isFull(at) || isValue(segment)) {
			segment = anySegment
		}
		if at = k.child(at, segment); depth > maxShapeDepth || k.shapes >= maxShapes && segment == anySegment {
			break
		}
	}
	return at.name
}

func (k *WorkKeys) isFull(at *shape) bool {
	return len(at.children) >= maxSiblings || k.shapes >= maxShapes
}

func (k *WorkKeys) child(at *shape, segment string) *shape {
	if at.children[segment] == nil {
		if at.children == nil {
			at.children = map[string]*shape{}
		}
		at.children[strings.Clone(segment)] = &shape{name: at.name + "/" + segment}
		k.shapes++
	}
	return at.children[segment]
}

// isValue reports whether a segment looks like an id, and not like a name such as v2 or oauth2.
func isValue(segment string) bool {
	digits := 0
	for _, c := range segment {
		if '0' <= c && c <= '9' {
			digits++
		}
	}
	return digits > 2 || digits > 0 && digits == len(segment) || len(segment) > maxSegmentSize
}
