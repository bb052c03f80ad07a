package frames

import "strings"

// split divides a function's full name after its package's import path. The path is
// as the linker writes it, with a dot in its last element as %2e.
func split(function string) (path, rest string) {
	plain, _, _ := strings.Cut(function, "[") // type arguments may hold paths
	last := strings.LastIndexByte(plain, '/') + 1
	dot := strings.IndexByte(plain[last:], '.')
	if dot < 0 {
		return "", function
	}
	return function[:last+dot], function[last+dot+1:]
}

// Package returns the import path of a function's package. It returns "" for a name
// that is not a Go function's, such as "[truncated]".
func Package(function string) string {
	path, _ := split(function)
	return strings.ReplaceAll(path, "%2e", ".")
}

// Short names a function as people import it: "pgx.(*Conn).Query" for
// "github.com/jackc/pgx/v5.(*Conn).Query".
func Short(function string) string {
	path := Package(function)
	if path == "" {
		return function
	}
	_, rest := split(function)
	return importName(path) + "." + rest
}

// importName guesses a package's name from its path, by the conventions that goimports follows.
func importName(path string) string {
	name := lastElement(trimVersion(path))
	name = strings.TrimPrefix(name, "go-")
	name = strings.TrimSuffix(name, "-go")
	name, _, _ = strings.Cut(name, ".") // yaml.v3, nats.go
	return name
}

// lastName returns a function's name without its package and its receiver.
func lastName(function string) string { return function[strings.LastIndexByte(function, '.')+1:] }

// isClosure reports whether a function has no name of its own.
func isClosure(function string) bool {
	_, rest := split(function)
	return strings.Contains(rest, ".func") || strings.Contains(rest, ".gowrap")
}

func lastElement(path string) string { return path[strings.LastIndexByte(path, '/')+1:] }

// trimVersion removes a last element such as "v5".
func trimVersion(path string) string {
	if i := strings.LastIndexByte(path, '/'); i > 0 && isVersion(path[i+1:]) {
		return path[:i]
	}
	return path
}

func isVersion(element string) bool {
	return len(element) > 1 && element[0] == 'v' && strings.Trim(element[1:], "0123456789") == ""
}

// within reports whether a package is root or lies below it.
func within(path, root string) bool {
	rest, ok := strings.CutPrefix(path, root)
	return ok && (rest == "" || rest[0] == '/')
}

// moduleOf returns the path of the module that a package belongs to. A file in the
// module cache tells it exactly. Otherwise it is a guess from the import path.
func moduleOf(path, file string) string {
	if _, inModule, ok := strings.Cut(file, "@v"); ok {
		if _, below, _ := strings.Cut(inModule, "/"); !strings.Contains(below, "/") {
			return path
		} else if module, ok := strings.CutSuffix(path, "/"+below[:strings.LastIndexByte(below, '/')]); ok {
			return module
		}
	}
	path, _, _ = strings.Cut(path, "/internal/")
	path = strings.TrimSuffix(path, "/internal")
	elements := strings.Split(path, "/")
	for i, e := range elements {
		if i > 0 && isVersion(e) {
			return strings.Join(elements[:i+1], "/")
		}
	}
	switch elements[0] {
	case "github.com", "gitlab.com", "bitbucket.org", "codeberg.org", "golang.org":
		return strings.Join(elements[:min(3, len(elements))], "/")
	}
	return path
}

// cachedModule returns the module in whose downloaded copy a file lies, or "".
func cachedModule(file string) string {
	dir, _, ok := strings.Cut(file, "@v")
	if !ok {
		return ""
	}
	if _, module, ok := strings.Cut(dir, "/pkg/mod/"); ok {
		dir = module
	} else if strings.HasPrefix(dir, "/") || strings.Contains(dir, ":") {
		return "" // the cache is somewhere unusual; under -trimpath the path is relative
	}
	// The cache writes a capital as "!" and its lower case.
	parts := strings.Split(dir, "!")
	for i, part := range parts[1:] {
		if part != "" {
			parts[i+1] = strings.ToUpper(part[:1]) + part[1:]
		}
	}
	return strings.Join(parts, "")
}
