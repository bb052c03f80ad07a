package secret

import (
	"reflect"
	"strings"
	"sync"
)

func isTaggedOut(field reflect.StructField) bool {
	name, _, _ := strings.Cut(field.Tag.Get("diag"), ",")
	return name == "-"
}

var hidesFields sync.Map // reflect.Type to bool

// HidesFields reports whether a value of type t may hold a field that is tagged diag:"-". Its own
// String or MarshalJSON knows nothing of the tag, so what they return must not be recorded.
func HidesFields(t reflect.Type) bool {
	known, ok := hidesFields.Load(t)
	if !ok {
		// A Userinfo prints as user:password, which no rule for text could know. It goes by name, so as not to import net/url.
		known = t.String() == "*url.Userinfo" || hasTag(t, map[reflect.Type]bool{})
		hidesFields.Store(t, known)
	}
	return known.(bool)
}

func hasTag(t reflect.Type, seen map[reflect.Type]bool) bool {
	if seen[t] {
		return false
	}
	seen[t] = true
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		return hasTag(t.Elem(), seen)
	case reflect.Struct:
		for field := range t.Fields() {
			if isTaggedOut(field) || hasTag(field.Type, seen) {
				return true
			}
		}
	default:
	}
	return false
}
