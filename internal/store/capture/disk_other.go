//go:build !linux && !darwin

package capture

import "os"

// diskSpace cannot tell here, so a full disk shows only as a failed write.
func diskSpace(*os.File) (free, size int64, ok bool) { return 0, 0, false }
