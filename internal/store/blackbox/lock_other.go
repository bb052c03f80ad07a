//go:build (!unix && !windows) || aix

package blackbox

import (
	"errors"
	"os"
)

func tryLock(*os.File, bool) error { return errors.New("this system has no file locks") }
