// Package work has what profile-guided optimization looks for: a hot call to a function
// that is too large to inline otherwise, a hot interface call, and a generic function.
package work

type Shape interface{ Area(x uint64) uint64 }

type Circle struct{}

func (Circle) Area(x uint64) uint64 {
	for range 300 {
		x = x*2862933555777941757 + 3 // the hot line
	}
	return x
}

// Other is a variable, so that the compiler cannot know its type.
var Other Shape = Circle{}

func large(x uint64) uint64 {
	for range 100 {
		x ^= x<<13 + x>>7 + x*3 + x/5 + x%7 + x<<2 + x>>3
		x ^= x<<11 + x>>5 + x*9 + x/3 + x%9 + x<<4 + x>>6
		x ^= x<<17 + x>>9 + x*5 + x/7 + x%5 + x<<6 + x>>1
	}
	return x
}

//go:noinline
func fold[T int32 | uint64](x T) T {
	for range 300 {
		x = x*31 + 7
	}
	return x
}

//go:noinline
func Run(x uint64) uint64 {
	for range 1000 {
		x = large(x)
		x = Other.Area(x)
		x = fold(x)
	}
	return x
}
