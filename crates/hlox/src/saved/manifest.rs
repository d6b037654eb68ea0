//! What a saved executable says of itself. Every later hlox reads this, so a field may be added, with
//! a default, but none may change.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::signature::Names;
use crate::{ElementType, Executable, InputShuffle, Options, Signature, TensorType, ir};

#[derive(Debug, Serialize, Deserialize)]
pub struct Manifest {
    pub name: String,
    parameters: Vec<Parameter>,
    results: Vec<Type>,
    donations: Vec<(usize, usize)>,
    pub options: BTreeMap<String, String>,
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Parameter {
    name: Option<String>,
    #[serde(rename = "type")]
    ty: Type,
    shuffle: Option<Shuffle>,
}

/// How the saved code wants an argument rearranged. Compiling again decides that anew.
#[derive(Debug, Serialize, Deserialize)]
struct Shuffle {
    physical: Type,
    spatial_axes: Vec<usize>,
    feature_axis: usize,
    strides: Vec<usize>,
}

/// Written as `["f32", [2, 3]]`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "(String, Vec<usize>)", try_from = "(String, Vec<usize>)")]
struct Type(TensorType);

impl From<Type> for (String, Vec<usize>) {
    fn from(Type(ty): Type) -> Self {
        (ty.element.name().into(), ty.dims.to_vec())
    }
}

impl TryFrom<(String, Vec<usize>)> for Type {
    type Error = String;

    fn try_from((name, dims): (String, Vec<usize>)) -> Result<Self, String> {
        let element = ElementType::named(&name).ok_or_else(|| format!("{name} is not an element type"))?;
        let ty = TensorType::new(element, &dims);
        ty.check().map(|()| Self(ty)).map_err(|error| error.0)
    }
}

pub fn settings(options: &Options) -> BTreeMap<String, String> {
    options.settings().into_iter().map(|(name, value)| (name.into(), value)).collect()
}

impl Manifest {
    pub fn of(executable: &Executable, notes: Vec<String>) -> Self {
        let (signature, shuffles) = (executable.signature(), executable.input_shuffles());
        let record = |shuffle: &InputShuffle| Shuffle {
            physical: Type(shuffle.physical.clone()),
            spatial_axes: shuffle.spatial_axes.to_vec(),
            feature_axis: shuffle.feature_axis,
            strides: shuffle.strides.to_vec(),
        };
        let parameters = signature.named_parameters().map(|parameter| Parameter {
            shuffle: shuffles[parameter.position].as_ref().map(record),
            name: parameter.name,
            ty: Type(parameter.ty),
        });
        Self {
            name: executable.name().into(),
            parameters: parameters.collect(),
            results: signature.results().iter().cloned().map(Type).collect(),
            donations: signature.donations().into(),
            options: settings(executable.options()),
            notes,
        }
    }

    pub fn to_json(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("every key is a string")
    }

    pub fn read(json: &[u8]) -> Result<Self, String> {
        let manifest: Self = serde_json::from_slice(json).map_err(|error| error.to_string())?;
        let signature = manifest.signature();
        let results: Vec<_> = signature.results().iter().collect();
        ir::verify_donations(signature.parameters(), &results, signature.donations())
            .map_err(|error| error.0)?;
        match manifest.shuffles().iter().flatten().find(|shuffle| !shuffle.is_valid()) {
            Some(shuffle) => Err(format!("an argument cannot be rearranged from {shuffle}")),
            None => Ok(manifest),
        }
    }

    pub fn names(&self) -> Names {
        self.parameters.iter().map(|parameter| parameter.name.clone()).collect()
    }

    pub fn signature(&self) -> Signature {
        let parameters = self.parameters.iter().map(|parameter| parameter.ty.0.clone()).collect();
        let results = self.results.iter().map(|ty| ty.0.clone()).collect();
        Signature::new(parameters, self.names(), results, self.donations.clone())
    }

    pub fn shuffles(&self) -> Vec<Option<InputShuffle>> {
        let shuffle = |Parameter { ty, shuffle, .. }: &Parameter| {
            shuffle.as_ref().map(|Shuffle { physical, spatial_axes, feature_axis, strides }| InputShuffle {
                logical: ty.0.clone(),
                physical: physical.0.clone(),
                spatial_axes: spatial_axes[..].into(),
                feature_axis: *feature_axis,
                strides: strides[..].into(),
            })
        };
        self.parameters.iter().map(shuffle).collect()
    }
}
