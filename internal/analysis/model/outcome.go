package model

import (
	"net/http"
	"strings"
)

// Outcome is how a call ended.
type Outcome uint8

// The outcomes.
const (
	Succeeded Outcome = iota
	// Abandoned is a call that its caller cancelled, which says nothing of the peer.
	Abandoned
	// Absent is an answer that sound programs act on: there is no such thing, or there is one already.
	Absent
	// Refused is a call that the peer would not take. It may only have passed on what a client sent.
	Refused
	// Broken is every other failure: the peer's own, a timeout, or the network's.
	Broken
)

// outcomeByCode has gRPC's codes, with which its failures begin.
var outcomeByCode = map[string]Outcome{
	"Canceled": Abandoned, "NotFound": Absent, "AlreadyExists": Absent,
	"InvalidArgument": Refused, "PermissionDenied": Refused, "Unauthenticated": Refused, "FailedPrecondition": Refused, "OutOfRange": Refused,
}

// outcomeByText is searched in order.
var outcomeByText = []struct {
	text    string
	outcome Outcome
}{
	{"Client.Timeout", Broken}, {canceledText, Abandoned}, {"operation was canceled", Abandoned},
	{"no rows in result set", Absent}, {"redis: nil", Absent}, {"Redis answered BUSYGROUP", Absent},
	// A key that is taken, in PostgreSQL, MySQL and SQLite.
	{"SQLSTATE 23505", Absent}, {"with number 1062", Absent}, {"with code 1555", Absent}, {"with code 2067", Absent},
	{"SQLSTATE 22", Refused}, {"SQLSTATE 23", Refused}, {"redis: transaction failed", Refused},
}

const canceledText = "context canceled"

// outcomeOf judges a call by the text of its failure and its HTTP status, either of which may be zero.
func outcomeOf(failure string, status int) Outcome {
	switch {
	case status == http.StatusNotFound, status == http.StatusGone, status == http.StatusConflict, status == http.StatusPreconditionFailed:
		return Absent
	case status == http.StatusRequestTimeout, status == http.StatusTooManyRequests, status >= http.StatusInternalServerError:
		return Broken
	case status >= http.StatusBadRequest:
		return Refused
	case failure == "":
		return Succeeded
	}
	code, _, _ := strings.Cut(failure, ":")
	if outcome, ok := outcomeByCode[code]; ok {
		return outcome
	}
	for _, row := range outcomeByText {
		if strings.Contains(failure, row.text) {
			return row.outcome
		}
	}
	return Broken
}
