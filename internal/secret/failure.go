package secret

import (
	"fmt"
	"reflect"
)

// ValuesWanted marks an error whose host has asked for the values in it.
type ValuesWanted struct{ Err error }

func (e ValuesWanted) Error() string { return fmt.Sprint(e.Err) }

func (e ValuesWanted) Unwrap() error { return e.Err }

// Failure returns the text of an error, or of a panic's value, without its secrets.
func Failure(v any) string {
	// fmt survives an Error method that panics, as one on a nil pointer may.
	switch v.(type) {
	case ValuesWanted:
		s := textScanner{edit: edit{text: fmt.Sprint(v)}, keepsValues: true}
		return s.run()
	case error:
		return Text(fmt.Sprint(v))
	}
	if v != nil && HidesFields(reflect.TypeOf(v)) {
		text, _ := Data(v, Fields)
		return JSON(string(text))
	}
	return Text(fmt.Sprintf("%+v", v)) // with the names of its fields, by which secrets are known
}
