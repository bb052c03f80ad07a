package pprofcompat

import (
	"bytes"
	"fmt"
	"html"
	"net/url"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"
)

// entry is a row of the index.
type entry struct {
	name    string
	profile *pprof.Profile // nil for what runtime/pprof does not list
}

func entries() []entry {
	list := []entry{{name: "cmdline"}, {name: "profile"}, {name: "symbol"}, {name: "trace"}}
	for _, p := range pprof.Profiles() {
		list = append(list, entry{p.Name(), p})
	}
	slices.SortFunc(list, func(a, b entry) int { return strings.Compare(a.name, b.name) })
	return list
}

// describe returns HTML.
func describe(name string) string {
	switch name {
	case "allocs":
		return "Every allocation since the start, sampled."
	case "block":
		return `Where goroutines waited on channels and locks. <a href="block?seconds=10">seconds=10</a> switches it on for that long.`
	case "cmdline":
		return "The command line, if the host allows it."
	case "goroutine":
		return `The stack of every goroutine. <a href="goroutine?debug=2">debug=2</a> lists each with its state.`
	case "goroutineleak":
		return "Goroutines that nothing can wake any more."
	case "heap":
		return `Live memory at the last collection, sampled. <a href="heap?debug=1&amp;gc=1">gc=1</a> collects first.`
	case "mutex":
		return `Who held the locks that others waited for. <a href="mutex?seconds=10">seconds=10</a> switches it on for that long.`
	case "profile":
		return "A CPU profile of the next 30 seconds, or of seconds=N."
	case "symbol":
		return "Function names for addresses, joined by +."
	case "threadcreate":
		return "What made the runtime start threads."
	case "trace":
		return "An execution trace of the next second, or of seconds=N, for go tool trace."
	}
	return "A profile of the host's own."
}

// Index returns a page that lists the profiles, with links relative to its folder.
func Index() []byte {
	var page bytes.Buffer
	page.WriteString(`<!doctype html>
<html lang="en"><meta charset="utf-8"><title>pprof · diagpipe</title>
<h1>Profiles</h1>
<p>Give any of these addresses, without debug=1, to go tool pprof. Add seconds=N for the change over that time.
The <a href="../">dashboard</a> shows profiles as flame graphs.
<table>
<tr><th>Count<th>Profile<th>Holds
`)
	for _, e := range entries() {
		link, count := url.URL{Path: e.name}, ""
		if e.profile != nil {
			link.RawQuery, count = "debug=1", strconv.Itoa(e.profile.Count())
		}
		fmt.Fprintf(&page, "<tr><td>%s<td><a href=\"./%s\">%s</a><td>%s\n",
			count, html.EscapeString(link.RequestURI()), html.EscapeString(e.name), describe(e.name))
	}
	page.WriteString("</table>\n")
	return page.Bytes()
}
