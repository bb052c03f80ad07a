package main

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/diagpipe/diagpipe/internal/export"
)

var heapCommand = &command{
	name: "heap", args: "URL|FILE", summary: "Say what keeps a program's memory alive",
	details: "It lists the holders of the heap, largest first, or with --seconds fastest growing first.\n" +
		"The program keeps running, and gives one core to the walk. A recording has no holders, so\n" +
		"for one it shows where the live memory was allocated.",
	examples: []string{
		"localhost:8080",
		"localhost:8080 --seconds 30",
		"localhost:8080 -o heap.html",
	},
	setUp: func(f *flags) func(*env, []string) error {
		var format string
		name := "-"
		f.param("seconds N", "walk twice, this far apart, and order by growth")
		f.param("duration TIME", "another name for --seconds")
		f.param("limit N", "how many holders to list (default: 20)")
		f.param("timeout TIME", "stop a walk after this long (default: 30s)")
		f.add("f,format NAME", "text, json, pprof, html, folded or top (default: by the extension of -o, or text)",
			into(&format, oneOf("text", "json", "pprof", "html", "folded", "top")))
		f.add("o,output FILE", "where to write (default: standard output)", into(&name, asText))
		return func(e *env, args []string) error {
			address, err := oneArg(args, "a server's URL")
			if err != nil {
				return err
			}
			f.setDefault("format", cmp.Or(format, heapFormatOf(name)))
			return fetchHeap(e, f, address, name)
		}
	},
}

func heapFormatOf(file string) string {
	for extension, format := range map[string]string{
		".json": "json", ".html": "html", ".folded": "folded", ".pprof": "pprof", ".prof": "pprof", ".pb.gz": "pprof",
	} {
		if strings.HasSuffix(strings.ToLower(file), extension) {
			return format
		}
	}
	return "text"
}

func fetchHeap(e *env, f *flags, address, name string) error {
	if a, _ := parseAddress(address); isFile(address) || a.recording != "" {
		return recordedHeap(e, f, address, name)
	}
	// The route's own URL is what people have at hand.
	c, err := connect(e, strings.TrimSuffix(strings.TrimSuffix(address, "/"), "/heap"))
	if err != nil {
		return err
	}
	format := f.params.Get("format")
	out, err := createOutput(e, name, &export.Format{Name: format, Binary: format == "pprof"})
	if err != nil {
		return err
	}
	defer out.discard()
	if seconds := cmp.Or(f.params.Get("seconds"), f.params.Get("duration")); seconds != "" {
		e.say("Watching the heap of %s (--seconds %s)…", c.base, seconds)
	}
	resp, err := c.open(e.stop, http.MethodGet, "/heap", f.params)
	if err != nil {
		return err
	}
	defer closeQuietly(resp.Body)
	answer, err := io.ReadAll(resp.Body)
	if err != nil {
		return fmt.Errorf("reading the answer of %s: %w", c.base, err)
	}
	if _, err := out.Write(answer); err != nil {
		return err
	}
	return out.commit()
}

// recordedHeap writes the profile of live memory, which is all that a recording knows of its heap.
func recordedHeap(e *env, f *flags, source, name string) error {
	format, err := export.Lookup(strings.Replace(f.params.Get("format"), "text", "top", 1))
	if err != nil || len(f.params) > 1 {
		return usagef("only a running program has a heap to walk: give its URL, or leave out --seconds, --limit, --timeout and --format json")
	}
	if overwritesInput(e, source, name) {
		return usagef("%s is both the input and the output: give -o another name", name)
	}
	if err := convert(e, source, selection{}, false, destination{format, name}, export.Options{Mode: "live"}); err != nil {
		return err
	}
	e.say("A recording does not say what keeps memory alive, so this is where it was allocated.")
	return nil
}
