package rt

import (
	"reflect"
	"unsafe"
)

// afterLiterals is a variable. Every linker puts those after the literals, and the code before them.
var afterLiterals byte

// IsLiteral reports whether a string is written in the program's source, and was not made as it ran.
func IsLiteral(text string) bool {
	at := uintptr(unsafe.Pointer(unsafe.StringData(text)))
	return text == "" || reflect.ValueOf(Now).Pointer() < at && at < uintptr(unsafe.Pointer(&afterLiterals))
}
