package frames

import "strings"

// IsRetrying reports whether a function or its package is named for trying again. database/sql
// and gRPC make every call through such a function, so theirs do not count.
func IsRetrying(function string) bool {
	name, path := strings.ToLower(function), Package(function)
	return (strings.Contains(name, "retr") && !strings.Contains(name, "retriev") || strings.Contains(name, "backoff")) &&
		!isStandard(path) && !within(path, "google.golang.org/grpc")
}
