package render

import (
	"cmp"
	"net/url"
	"strings"
)

// Target says how the reader of a diagnosis can ask more. With neither field, findings have no command.
type Target struct {
	// URL is that of the server, or of the recording on it. It may begin with pid:N, as the command takes it.
	URL string
	// Server is set with URL if the process still runs, and is the URL of its server.
	Server string
	// Socket is the path of the Unix socket that those URLs are reached through, if any.
	Socket string
	// Token says that requests need one.
	Token bool
	// File is the name of the recording's file or folder.
	File string
}

// IsLive reports whether the diagnosis is of the server itself, and not of a recording that it keeps.
func (t Target) IsLive() bool { return t.Server != "" && t.URL == t.Server }

// question is a way to dig deeper.
type question int

const (
	askNothing question = iota
	askRequests
	askGoroutines
	askDescriptors
	askCPU
	askAllocations
	askHeap
)

// questions says how each is asked of a running server, of a recording on a server, and of a file.
var questions = [...]struct{ live, recorded, command string }{
	askRequests:    {"/explain", "/explain", "explain FILE"},
	askGoroutines:  {"/goroutines", "/goroutines", "goroutines FILE"},
	askDescriptors: {"/descriptors", "/descriptors", "descriptors FILE"},
	askCPU:         {"/sample?format=top", "/trace?mode=cpu&format=top", "report FILE --mode cpu"},
	askAllocations: {"/sample?mode=alloc&format=top", "/trace?mode=alloc&format=top", "report FILE --mode alloc"},
	askHeap:        {"/heap?seconds=10", "/trace?mode=live&format=top", "report FILE --mode live"},
}

// walkCommand is askHeap for a running process.
const walkCommand = "heap FILE --seconds 10"

// dig gives a finding the command that asks a question, about one route unless that is "".
func (t Target) dig(finding *Finding, q question, route string) {
	if q == askNothing {
		return
	}
	ask := questions[q]
	base, link, command := t.URL, ask.recorded, ask.command
	// Only the process itself can say what keeps memory alive.
	if t.IsLive() || t.Server != "" && q == askHeap {
		base, link = t.Server, ask.live
		if q == askHeap {
			command = walkCommand
		}
	}
	if route != "" {
		link, finding.Evidence["route"] = link+"?route="+url.QueryEscape(route), route
	}
	finding.Evidence["link"] = link
	if base = cmp.Or(t.File, base); base != "" {
		finding.Command = t.command(base, link, command, route)
	}
}

// command returns a line for the shell that asks a question of base: by its link with curl, or by
// its diagpipe command where curl cannot name base.
func (t Target) command(base, link, command, route string) string {
	if t.File != "" || strings.HasPrefix(base, "pid:") {
		return "diagpipe " + strings.Replace(command, "FILE", shellWord(base), 1) + when(route != "", " --route "+shellWord(route))
	}
	return "curl " + when(t.Socket != "", "--unix-socket "+shellWord(t.Socket)+" ") +
		when(t.Token, `-H "Authorization: Bearer $DIAG_TOKEN" `) + shellWord(base+link)
}

// shellWord quotes text for a POSIX shell, unless it needs none.
func shellWord(text string) string {
	if strings.Trim(text, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789./:_-") == "" {
		return text
	}
	return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'"
}
