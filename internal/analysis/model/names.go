package model

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

// Meaning is something that the name of a function or a route can suggest. A name may add to
// what was measured, and never overrules it. Text that a client sent, such as a path, is no name.
type Meaning uint8

// The meanings.
const (
	NamesPool Meaning = iota
	NamesReading
	NamesWorker
	NamesPolling
	NamesNews // for routes, which say what they give and not what they do
)

var wordsOf = [...]string{
	NamesPool:    "pool acquire release borrow slot token sem semaphore conn connection limit limiter",
	NamesReading: "recv receive read next fetch poll copy decode",
	NamesWorker:  "work worker workers consume consumer",
	NamesPolling: "poll longpoll watch subscribe subscription",
	NamesNews:    "wait listen events notifications updates changes stream",
}

// In reports whether an identifier or a route has one of the meaning's words in it.
func (m Meaning) In(name string) bool {
	wanted := strings.Fields(wordsOf[m])
	return slices.ContainsFunc(wordOfName().FindAllString(name, -1), func(word string) bool {
		return slices.Contains(wanted, strings.ToLower(word))
	})
}

var wordOfName = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[A-Z]?[a-z]+`) })

// OwnName returns a function's name without its package, receiver and closures.
func OwnName(function string) string {
	function, _, _ = strings.Cut(function, ".func")
	return function[strings.LastIndexByte(function, '.')+1:]
}
