// Package redact keeps a program's data out of what integrations record. Package
// diagsql and the modules under contrib use it, and so can an integration of your own.
//
// A statement holds data in its literals, and a driver's error often quotes that data
// back. [SQL] and [Error] leave what says which statement it was and what went wrong.
// Where they cannot tell whether some text is data, they drop it.
package redact
