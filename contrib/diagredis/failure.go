package diagredis

import (
	"errors"
	"strings"
	"time"
	"unicode"

	"github.com/redis/go-redis/v9"

	"github.com/diagpipe/diagpipe/diag/redact"
)

// A client tries a script's hash, and sends the script if the server lacks it. So NOSCRIPT is a failure
// only once no script has been sent for this long, as when Script.Run is given a pipeline.
const timeToSendScript = time.Second

// failed reports whether a command's error is a failure, and not an answer.
func (h *hook) failed(name string, err error) bool {
	if name == "EVAL" || name == "EVAL_RO" || name == "SCRIPT LOAD" {
		h.refusedAt.Store(nil)
	}
	if err == nil || errors.Is(err, redis.Nil) { // a missing key
		return false
	}
	if redis.HasErrorPrefix(err, "NOSCRIPT") {
		h.refusedAt.CompareAndSwap(nil, new(time.Now()))
		at := h.refusedAt.Load()
		return at != nil && time.Since(*at) > timeToSendScript
	}
	switch name {
	case "HELLO", "CLIENT SETINFO", "CLIENT MAINT_NOTIFICATIONS":
		// go-redis tries these on a new connection, and does without them on an older server.
		code := codeOf(err)
		return code != "ERR" && code != "NOPROTO" && code != "NOAUTH"
	}
	return true
}

// pipelineFailure returns what to record of a pipeline's first failure, or nil. err is
// only its first error, which may be a missing key.
func (h *hook) pipelineFailure(cmds []redis.Cmder, err error) error {
	if err == nil && h.refusedAt.Load() == nil {
		return nil
	}
	explained := false
	for _, cmd := range cmds {
		name, own := nameOf(cmd), cmd.Err()
		if h.failed(name, own) {
			return h.recordable(name, own)
		}
		explained = explained || errors.Is(err, own)
	}
	if err == nil || explained || errors.Is(err, redis.Nil) {
		return nil
	}
	return h.recordable("?", err)
}

// recordable returns as much of a command's error as may be recorded.
func (h *hook) recordable(name string, err error) error {
	if h.values && !mayCarryPassword(name) && !echoesPassword(err.Error()) {
		return redact.KeepValues(err)
	}
	for _, plain := range []error{redis.ErrPoolTimeout, redis.ErrPoolExhausted, redis.ErrClosed, redis.TxFailedErr} {
		if errors.Is(err, plain) {
			return plain
		}
	}
	if code := codeOf(err); code != "" {
		return errors.New("Redis answered " + code)
	}
	return redact.Error(err)
}

// echoesPassword reports whether an error's text names a command that may carry a password.
// Redis quotes the arguments after the name, and any command fails with the error of the
// AUTH that set up its connection.
func echoesPassword(text string) bool {
	for word := range strings.FieldsFuncSeq(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		if secret[strings.ToUpper(word)] {
			return true
		}
	}
	return false
}

// codeOf returns the code of an error that Redis sent, or "". A script may fail with any
// text at all, so only known codes count.
func codeOf(err error) string {
	if reply, ok := errors.AsType[redis.Error](err); ok {
		if code, _, _ := strings.Cut(reply.Error(), " "); errorCodes[code] {
			return code
		}
	}
	return ""
}

var errorCodes = setOf(`ASK BUSY BUSYGROUP BUSYKEY CLUSTERDOWN CROSSSLOT ERR EXECABORT LOADING MASTERDOWN MISCONF MOVED
	NOAUTH NOGROUP NOPERM NOPROTO NOREPLICAS NOSCRIPT OOM READONLY TRYAGAIN WRONGPASS WRONGTYPE`)
