package profile

import (
	"regexp"
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
	"github.com/diagpipe/diagpipe/internal/memory"
)

// activityLabel has a new value for each request, so it is never added up by.
const activityLabel = "diag.activity"

// Limits on the func filter. A short expression can compile to a large program, since
// a{1000} is a thousand instructions.
const (
	maxFuncLength = 4 << 10
	maxFuncMemory = 4 << 20
)

// CheckFunc refuses a value of [Options.Func] that would cost too much.
func CheckFunc(pattern string) error {
	_, err := patternMemory(pattern)
	return err
}

// patternMemory estimates the bytes that a pattern takes when it is compiled and run.
// It returns 0 for text that is not an expression.
func patternMemory(pattern string) (int64, error) {
	if len(pattern) > maxFuncLength {
		return 0, fault.Invalid.Errorf("func is %d bytes long, and the limit is %d; give a part of the name", len(pattern), maxFuncLength)
	}
	var size int64
	if tree, err := syntax.Parse(pattern, syntax.Perl); err == nil {
		size = treeMemory(tree)
	}
	if size > maxFuncMemory {
		return 0, fault.Invalid.Errorf("func is too large an expression once its repeats are written out; use + or * in place of counts")
	}
	return size, nil
}

func treeMemory(re *syntax.Regexp) int64 {
	const instruction, classRune = 256, 16
	size := int64(instruction + classRune*len(re.Rune))
	if re.Op == syntax.OpLiteral {
		size = int64(instruction * len(re.Rune))
	}
	for _, sub := range re.Sub {
		size += treeMemory(sub)
	}
	return size * int64(max(1, re.Min, re.Max))
}

// funcMatcher returns the test for a function's name.
func (o Options) funcMatcher() (func(string) bool, error) {
	size, err := patternMemory(o.Func)
	if err != nil {
		return nil, err
	}
	if size > memory.Step && !o.Memory.Reserve(size) {
		return nil, fault.Invalid.Errorf("func needs %s of memory, which cannot be spared; use a simpler expression", Amount(size, unitBytes))
	}
	re, _ := regexp.Compile(o.Func) // "(*T).Get" is no expression, and still good as text
	return func(name string) bool { return strings.Contains(name, o.Func) || re != nil && re.MatchString(name) }, nil
}

// hasLabels tests every label but the route, which may not be known yet. A
// sample's state and activity count as labels.
func (o Options) hasLabels(r *event.Record, state string) bool {
	for _, want := range o.Labels {
		got := r.Label(want.Key)
		switch {
		case want.Key == event.RouteLabel:
			continue
		case got == "" && want.Key == "state":
			got = state
		case got == "" && (want.Key == "activity" || want.Key == activityLabel):
			got = strconv.FormatUint(r.Activity, 10)
		}
		if got != want.Value {
			return false
		}
	}
	return true
}

func (o Options) hasRoute(x sample) bool {
	for _, want := range o.Labels {
		if want.Key == event.RouteLabel && !sameRoute(want.Value, x.route) {
			return false
		}
	}
	return o.Route == "" || x.onRoute
}

// sameRoute lets either side leave out the method of "GET /orders".
func sameRoute(a, b string) bool {
	return a == b || strings.HasSuffix(a, " "+b) || strings.HasSuffix(b, " "+a)
}
