<?php
// For tests/walks: the first turn notes its own stacks, and the last is stepped through.

function note() {
    global $stacks;
    $stack = [];
    $name = "{main}";
    // Each entry names a function, and has the line that it was called from.
    foreach (array_reverse(debug_backtrace()) as $call) {
        if (isset($call["line"]))
            $stack[] = [$name, $call["line"]];
        $name = $call["function"];
    }
    $stacks[] = $stack;
}

function leaf($number) {
    if ($GLOBALS["noting"]) note();
    return $number + 1;
}

function thrower($error) {
    if ($GLOBALS["noting"]) note();
    throw $error;
}

function middle($error) {
    leaf(1);
    thrower($error);
}

function produce() {
    if ($GLOBALS["noting"]) note();
    yield 1;
    leaf(2);
}

function scenario($error) {
    try {
        middle($error);
    } catch (Exception) {
        if ($GLOBALS["noting"]) note();
    }
    array_map("leaf", [3]);
    foreach (produce() as $number)
        if ($GLOBALS["noting"]) note();
}

$error = new Exception();
for ($turn = 0; $turn < 300; $turn++) {
    $noting = $turn == 0;
    if ($turn == 299) {
        echo "ready\n", json_encode($stacks), "\n";
        fread(STDIN, 1);
    }
    scenario($error);
}
fread(STDIN, 1);
