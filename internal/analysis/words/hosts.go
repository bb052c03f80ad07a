package words

import (
	"fmt"
	"slices"
)

// Where says on which of all the hosts something is so, as the start of a sentence. It names
// those that differ: the fewer.
func Where(some, all []string) string {
	const mostNames = 4
	rest := slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
	switch {
	case len(all) == 1:
		return "On " + all[0]
	case len(rest) == 0:
		return fmt.Sprintf("On all %d hosts", len(all))
	case len(rest) < len(some):
		return fmt.Sprintf("On %d of %d hosts, all but %s", len(some), len(all), List(rest, mostNames))
	}
	return fmt.Sprintf("Only on %s, %d of %d hosts", List(some, mostNames), len(some), len(all))
}
