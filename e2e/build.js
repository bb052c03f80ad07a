// Builds the programs that the tests run, so that test files which run side by side do not both link one.

import { build } from "./harness.js";

for (const folder of ["examples/app", "e2e/fixture", "cmd/diagpipe"]) build(folder);
