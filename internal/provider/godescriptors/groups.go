package godescriptors

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/secret"
)

const (
	// maxListed bounds one look, to about a second.
	maxListed = 100_000
	// maxGroups is how many groups of a look keep their names. The smallest share [event.ManyNames].
	maxGroups = 100
	// maxSiblings is how many names in one directory are told apart, and maxCrowded how many
	// directories with more are remembered.
	maxSiblings = 12
	maxCrowded  = 1000
	maxName     = 256
)

type groupKey struct {
	event.DescriptorTarget
	state string
}

// groups adds descriptors up.
type groups map[groupKey]event.DescriptorGroup

func (all groups) add(g event.DescriptorGroup) {
	key := groupKey{event.DescriptorTarget{Kind: g.Kind, Name: g.Name, Inbound: g.Inbound}, g.State}
	sum := all[key]
	g.Open, g.Unread, g.Quiet = g.Open+sum.Open, g.Unread+sum.Unread, g.Quiet+sum.Quiet
	g.Unanswered, g.Unused = g.Unanswered+sum.Unanswered, g.Unused+sum.Unused
	all[key] = g
}

func (all groups) largestFirst() []event.DescriptorGroup {
	return slices.SortedFunc(maps.Values(all), func(a, b event.DescriptorGroup) int {
		return cmp.Or(cmp.Compare(b.Open, a.Open), cmp.Compare(a.Name, b.Name), cmp.Compare(a.State, b.State))
	})
}

// list returns the groups of a look. crowded has the directories whose entries go by one
// pattern. It only grows, so that a file stays in its group from one look to the next.
func (all groups) list(crowded map[string]bool) []event.DescriptorGroup {
	list := slices.Collect(maps.Values(all))
	joinSiblings(list, crowded)
	joined := groups{}
	for _, g := range list {
		joined.add(g)
	}
	bounded := groups{}
	for i, g := range joined.largestFirst() {
		if i >= maxGroups {
			g.Name = event.ManyNames
		}
		bounded.add(g)
	}
	return bounded.largestFirst()
}

// joinSiblings puts a * for each name in a crowded directory, from the root down.
func joinSiblings(list []event.DescriptorGroup, crowded map[string]bool) {
	var files []*event.DescriptorGroup
	for i := range list {
		if list[i].Kind == event.DescriptorFile {
			files = append(files, &list[i])
		}
	}
	join(files, 1, crowded)
}

// join does so for files whose paths have one directory as their first n bytes.
func join(files []*event.DescriptorGroup, n int, crowded map[string]bool) {
	if len(files) == 0 {
		return
	}
	dir := files[0].Name[:n]
	for {
		byEntry := map[string][]*event.DescriptorGroup{}
		for _, g := range files {
			entry, rest := g.Name[n:], ""
			if i := strings.IndexByte(entry, '/'); i >= 0 {
				entry, rest = entry[:i+1], entry[i+1:]
			}
			if crowded[dir] {
				entry = "*" + ending(entry)
				g.Name = dir + entry + rest
			}
			byEntry[entry] = append(byEntry[entry], g)
		}
		if len(byEntry) > maxSiblings && !crowded[dir] && len(crowded) < maxCrowded {
			crowded[dir] = true
			continue
		}
		for entry, below := range byEntry {
			if strings.HasSuffix(entry, "/") {
				join(below, n+len(entry), crowded)
			}
		}
		return
	}
}

// ending returns the slash after a directory's name, or a file's extension.
func ending(entry string) string {
	const longestExtension = len(".parquet")
	if strings.HasSuffix(entry, "/") {
		return "/"
	}
	if ext := path.Ext(entry); len(ext) <= longestExtension {
		return ext
	}
	return ""
}

// patternOf returns a path without its secrets, and with a * for each number or id in it.
func patternOf(name string) string {
	name = secret.Path(name)
	var pattern strings.Builder
	for name != "" && pattern.Len() < maxName {
		n := strings.IndexFunc(name, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
		if n < 0 {
			n = len(name)
		}
		word := name[:max(n, 1)]
		name = name[len(word):]
		if digit := strings.IndexAny(word, "0123456789"); digit >= 0 {
			word = stem(word, digit) + "*"
		}
		pattern.WriteString(word)
	}
	return strings.ToValidUTF8(pattern.String(), "?")
}

// stem returns the letters of a word such as upload123, whose first digit is given, or "" for an id such as fe3a.
func stem(word string, digit int) string {
	if strings.Trim(word[digit:], "0123456789") == "" && strings.Trim(word[:digit], "abcdefABCDEF") != "" {
		return word[:digit]
	}
	return ""
}
