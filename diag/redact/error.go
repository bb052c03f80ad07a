package redact

import (
	"cmp"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"reflect"
	"syscall"

	"github.com/diagpipe/diagpipe/internal/secret"
)

// plainErrors have texts that never vary.
var plainErrors = []error{
	context.DeadlineExceeded, context.Canceled, os.ErrDeadlineExceeded,
	io.ErrUnexpectedEOF, io.EOF, net.ErrClosed, driver.ErrBadConn,
}

// sqlStates names the codes that matter most in an incident, and the classes of the rest.
var sqlStates = map[string]string{
	"23502": "a value is null", "23503": "a foreign key is violated", "23505": "a value is not unique",
	"25P02": "the transaction has already failed",
	"40001": "serialization failure", "40P01": "deadlock",
	"42501": "permission denied", "42601": "syntax error", "42703": "no such column", "42P01": "no such table",
	"53300": "too many connections", "55P03": "a lock is not available", "57014": "the statement was cancelled or timed out",

	"08": "connection error", "22": "invalid data", "23": "a constraint is violated", "25": "invalid transaction state",
	"28": "authentication failed", "40": "the transaction was rolled back", "42": "invalid statement",
	"53": "the server is out of resources", "57": "the server stopped the statement",
}

// Error returns an error that says what kind err is, with none of the text that a
// server or a driver put in it: a timeout, a network error, a SQLSTATE code, or else
// its Go type and any number that it has. It returns nil for nil.
func Error(err error) error {
	if err == nil {
		return nil
	}
	return kindOf(err)
}

// KeepValues is for hosts that have asked for their values to be recorded. Given its result,
// Span.Fail keeps the values that a database quotes in err, and masks only credentials.
// It returns nil for nil.
func KeepValues(err error) error {
	if err == nil {
		return nil
	}
	return secret.ValuesWanted{Err: err}
}

func kindOf(err error) (kind error) {
	defer func() {
		if recover() != nil { // a method of a nil pointer
			kind = fmt.Errorf("%T", err)
		}
	}()
	if state := sqlState(err); state != "" {
		return fmt.Errorf("%s (SQLSTATE %s)", cmp.Or(sqlStates[state], sqlStates[state[:2]], "database error"), state)
	}
	for _, plain := range plainErrors {
		if errors.Is(err, plain) {
			return plain
		}
	}
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the host's name was not resolved")
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	if coded, ok := err.(interface{ Code() int }); ok { // as SQLite's drivers have
		return fmt.Errorf("%T with code %d", err, coded.Code())
	}
	if v := reflect.Indirect(reflect.ValueOf(err)); v.Kind() == reflect.Struct { // as MySQL's and SQL Server's are
		if number := v.FieldByName("Number"); number.CanInt() || number.CanUint() {
			return fmt.Errorf("%T with number %v", err, number)
		}
	}
	return fmt.Errorf("%T, whose text is not recorded", err)
}

func sqlState(err error) string {
	var coded interface{ SQLState() string }
	if errors.As(err, &coded) && len(coded.SQLState()) == 5 {
		return coded.SQLState()
	}
	return ""
}
