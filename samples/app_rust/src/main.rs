//! Reads a digit that is drawn in a text file, through the C API and with no crates.

mod tenon;

use std::process::ExitCode;
use tenon::{Program, Result, Value};

const SIDE: usize = 16;

/// Each # is ink.
fn read_drawing(path: &str) -> Result<Vec<f32>> {
    let text = std::fs::read_to_string(path).map_err(|fault| format!("{path}: {fault}"))?;
    let mut pixels = vec![0.0; SIDE * SIDE];
    for (row, line) in text.lines().enumerate() {
        for (column, _) in line.match_indices('#') {
            if row >= SIDE || column >= SIDE {
                return Err(format!("{path} is larger than 16 lines of 16 characters").into());
            }
            pixels[row * SIDE + column] = 1.0;
        }
    }
    Ok(pixels)
}

fn read_digit(model: &str, drawing: &str) -> Result<()> {
    let program = Program::load(model, "threads = 1")?;
    let input = Value::from_floats(&[1, 1, SIDE as i64, SIDE as i64], &read_drawing(drawing)?)?;
    let output = program.run(&[input], "chances")?;
    let chances = output.floats().ok_or("the model gives no floats")?;
    let likeliest = chances.iter().enumerate().max_by(|a, b| a.1.total_cmp(b.1));
    let (digit, chance) = likeliest.ok_or("the model gives an empty tensor")?;
    println!("The digit is {digit} ({}% sure).", (chance * 100.0) as u32);
    Ok(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, model, drawing] = arguments.as_slice() else {
        eprintln!("usage: read_digit MODEL DRAWING");
        return ExitCode::from(2);
    };
    match read_digit(model, drawing) {
        Ok(()) => ExitCode::SUCCESS,
        Err(fault) => {
            eprintln!("read_digit: {fault}");
            ExitCode::FAILURE
        }
    }
}
