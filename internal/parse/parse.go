// Package parse reads what users type: durations, sizes, levels, lists of
// providers and ranges of time. HTTP parameters, command-line flags, environment
// variables and providers' arguments all go through it, so they take the same
// spellings.
//
// Every error is of kind [fault.Invalid], quotes the input and shows a form that
// works. The caller adds the name of the parameter.
package parse

import (
	"cmp"
	"math"
	"strconv"
	"strings"

	"github.com/diagpipe/diagpipe/internal/event"
	"github.com/diagpipe/diagpipe/internal/fault"
)

// Quote returns s in quotes for an error message, cut short if it is long.
func Quote(s string) string {
	const most = 80
	if len(s) > most {
		return strconv.Quote(strings.ToValidUTF8(s[:most], "")) + "…"
	}
	return strconv.Quote(s)
}

// decimal reads digits with at most one point. ParseFloat alone would also take
// signs, exponents, "NaN" and hex.
func decimal(s string) (float64, bool) {
	if strings.ContainsFunc(s, notDecimal) {
		return 0, false
	}
	v, err := strconv.ParseFloat(s, 64)
	return v, err == nil
}

func notDecimal(r rune) bool { return r != '.' && (r < '0' || r > '9') }

// Size reads a count of bytes. Every unit is a power of 1024, so 16MB, 16MiB and
// 16m are the same.
func Size(s string) (int64, error) {
	number, unit := strings.ToLower(strings.TrimSpace(s)), ""
	if i := strings.IndexFunc(number, notDecimal); i >= 0 {
		number, unit = number[:i], strings.TrimSpace(number[i:])
	}
	v, ok := decimal(number)
	if unit != "" && unit != "b" {
		power, rest := strings.IndexByte("kmgt", unit[0])+1, unit[1:]
		ok = ok && power > 0 && (rest == "" || rest == "b" || rest == "i" || rest == "ib")
		v = math.Ldexp(v, 10*power)
	}
	if !ok {
		return 0, fault.Invalid.Errorf("%s is not a size; write one like 16MiB, 512k or 1048576", Quote(s))
	}
	if v >= 1<<62 {
		return 0, fault.Invalid.Errorf("the size %s is too large; write one like 16MiB", Quote(s))
	}
	return int64(v), nil
}

// FormatSize writes n in the largest unit that holds it exactly.
func FormatSize(n int64) string {
	unit := "B"
	for _, larger := range []string{"KiB", "MiB", "GiB", "TiB"} {
		if n == 0 || n%1024 != 0 {
			break
		}
		n, unit = n/1024, larger
	}
	return strconv.FormatInt(n, 10) + unit
}

// Level reads a level by its number or by the name that EventPipe or slog gives
// it. EventPipe's level 0, LogAlways, lets everything through, as Verbose does.
func Level(s string) (event.Level, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "1", "critical", "crit", "fatal":
		return event.Critical, nil
	case "2", "error", "err":
		return event.Error, nil
	case "3", "warning", "warn":
		return event.Warning, nil
	case "4", "informational", "information", "info":
		return event.Informational, nil
	case "5", "verbose", "debug", "trace", "0", "logalways", "all", "*":
		return event.Verbose, nil
	}
	return 0, fault.Invalid.Errorf("%s is not a level; use critical, error, warning, informational or verbose, or 1 to 5", Quote(s))
}

// Bool reads true or false, in their usual spellings.
func Bool(s string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(s)) {
	case "true", "t", "1", "yes", "y", "on":
		return true, nil
	case "false", "f", "0", "no", "n", "off":
		return false, nil
	}
	return false, fault.Invalid.Errorf("%s is neither true nor false", Quote(s))
}

// Switch reads a provider's argument that is true or false. It is false if the session gave none.
func Switch(provider string, arguments map[string]string, name string) (bool, error) {
	on, err := Bool(cmp.Or(arguments[name], "false"))
	if err != nil {
		return false, fault.Invalid.Errorf("%s's %s: %w", provider, name, err)
	}
	return on, nil
}
